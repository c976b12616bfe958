#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "base/spill.h"
#include "table/sort/sort_keys.h"

namespace meltrun::table {

// An external merge sort of rows by their keys, which all differ.
class Sorter {
 public:
  using Consumer = std::function<void(const BatchPtr& rows, const arrow::BinaryArray& keys)>;

  // It works within about `memory_bytes`, beside what `spill` holds. `on_step` is called often, and may throw.
  Sorter(Spill& spill, int64_t memory_bytes, std::function<void()> on_step = [] {});

  void Add(const BatchPtr& rows, const SortKeys& keys);
  // Gives all rows in order, in batches that are not empty.
  void Drain(const Consumer& consume);

 private:
  // Within the sorter, a batch has its keys as its last column.
  using Output = std::function<void(const BatchPtr&)>;
  struct Run {
    std::vector<Spill::Piece> chunks;  // Of sorted rows.
    size_t taken = 0;
  };

  // Sorts and gives out the rows with keys up to `bound`, or all. The others stay in `held_`.
  void Release(const std::optional<std::string>& bound, const Output& output);
  void Hold(BatchPtr batch);
  Output NewRun();
  void Merge(size_t count, const Output& output);

  Spill& spill_;
  const int64_t held_bytes_max_;
  const int64_t chunk_bytes_;
  const std::function<void()> on_step_;
  SchemaPtr schema_;
  std::vector<BatchPtr> held_;
  int64_t held_bytes_ = 0;
  std::deque<Run> runs_;
  int64_t largest_chunk_bytes_ = 1;  // One row may be larger than a chunk should be.
};

}  // namespace meltrun::table
