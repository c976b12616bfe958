#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <span>
#include <vector>

#include "base/once.h"
#include "table/keys.h"
#include "table/read/plan.h"

namespace meltrun::table {

// The equality deletes of one key set and one scope, as a hash table that is built on first use.
class EqualitySet {
 public:
  explicit EqualitySet(const Table& table) : table_(table) {}

  void Add(const iceberg::FilePtr& file) { files_[file->path] = file; }
  std::vector<int> field_ids() const;

  // Clears `live` for each row that is deleted by a file newer than `sequence_number`. Threads may call it together.
  void Apply(const iceberg::Type& row, const arrow::RecordBatch& batch, int64_t sequence_number,
             std::span<uint8_t> live);

 private:
  using NewestDelete = absl::flat_hash_map<Key, int64_t>;

  std::vector<Key> KeysIn(const iceberg::Type& row, const arrow::RecordBatch& batch) const;
  NewestDelete Load() const;

  const Table& table_;
  std::map<std::string, iceberg::FilePtr> files_;
  Once<NewestDelete> newest_;
};

class EqualityDeletes {
 public:
  explicit EqualityDeletes(const Table& table) : table_(table) {}

  // The sets to apply to the task's rows. All tasks must be registered before any set is applied.
  std::vector<EqualitySet*> Register(const FileTask& task);

 private:
  const Table& table_;
  std::map<std::pair<iceberg::Partition, std::vector<int64_t>>, EqualitySet> sets_;
  absl::flat_hash_map<const iceberg::DataFile*, EqualitySet*> set_of_file_;
};

// Adds to `row` whichever of the fields it lacks, each from the newest schema that has it.
void AddMissingFields(iceberg::Type& row, const std::vector<int>& field_ids, const iceberg::TableMetadata& table);

}  // namespace meltrun::table
