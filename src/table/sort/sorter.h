#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "base/spill.h"
#include "table/sort/sort_keys.h"

namespace meltrun::table {

// An external merge sort of rows by their sort keys, which must all differ.
class Sorter {
 public:
  using Consumer = std::function<void(const BatchPtr& rows, const arrow::BinaryArray& keys)>;

  // Uses about `memory_bytes`, not counting what `spill` holds. `on_step` is called often, and may throw to cancel.
  Sorter(Spill& spill, int64_t memory_bytes, std::function<void()> on_step = [] {});

  void Add(const BatchPtr& rows, const SortKeys& keys);
  // Passes all rows to `consume` in order, in batches that are never empty.
  void Drain(const Consumer& consume);

 private:
  // Within the sorter, a batch has its keys as its last column.
  using Output = std::function<void(const BatchPtr&)>;
  // A sorted run that has been spilled.
  struct Run {
    std::vector<Spill::Piece> chunks;
    size_t taken = 0;  // The number of chunks that a merge has read.
  };

  // Sorts the held rows, and outputs those with keys up to `bound`, or all if it is nullopt. The rest stay in `held_`.
  void Release(const std::optional<std::string>& bound, const Output& output);
  void Hold(BatchPtr batch);
  // Starts a run, and returns the function that appends to it.
  Output NewRun();
  // Merges and removes the first `count` runs.
  void Merge(size_t count, const Output& output);

  Spill& spill_;
  const int64_t held_bytes_max_;
  const int64_t chunk_bytes_;
  const std::function<void()> on_step_;
  SchemaPtr schema_;
  std::vector<BatchPtr> held_;
  int64_t held_bytes_ = 0;
  std::deque<Run> runs_;
  int64_t largest_chunk_bytes_ = 1;  // May exceed `chunk_bytes_`, as a single row may.
};

}  // namespace meltrun::table
