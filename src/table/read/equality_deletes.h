#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <vector>

#include "base/once.h"
#include "iceberg/puffin.h"
#include "table/read/deleted_keys.h"
#include "table/read/file_reader.h"
#include "table/read/plan.h"

namespace meltrun::table {

// The equality-delete files that have the same key columns and partition. They are read on first use, and released once
// all of their targets (the data files that they apply to) are finished.
//
// If the deletes fit in memory, each row's key is looked up. Otherwise they and the targets' keys are hashed into
// buckets on disk and joined bucket by bucket, which yields a bitmap for each target.
class EqualitySet {
 public:
  EqualitySet(const Table& table, const std::vector<int64_t>& field_ids);

  // All delete files and targets must be added before the first call to FilterFor.
  void AddDeletes(const iceberg::FilePtr& file) { deletes_[file->path] = file; }
  void AddTarget(const iceberg::FilePtr& file);

  // Returns the filter that applies these deletes to a target. Safe for concurrent use, as are the filters.
  DeleteFilter FilterFor(const iceberg::FilePtr& target);
  // Call once for each target, when it has been read. Safe for concurrent use.
  void FinishTarget();
  bool has_spilled() const { return has_spilled_; }

 private:
  struct Plan {
    std::vector<int64_t> sequence_numbers;  // Ascending and distinct.
    DeletedKeys::Sizing sizing;
    MemoryShare::Lease lease;  // Null if the keys do not fit in memory.

    // The number of `sequence_numbers` up to and including this one. See DeletedKeys.
    uint32_t RankAt(int64_t sequence_number) const;
  };
  using DeadByTarget = absl::flat_hash_map<const iceberg::DataFile*, iceberg::Bitmap>;
  using KeyConsumer = std::function<void(size_t file, int64_t first_position, const arrow::ArrayVector& keys)>;

  Plan MakePlan();
  std::vector<iceberg::FilePtr> DeleteFiles() const;
  arrow::ArrayVector KeysIn(const arrow::RecordBatch& batch) const;
  void ReadKeys(const std::vector<iceberg::FilePtr>& files, const KeyConsumer& consume) const;
  DeletedKeys Load(const Plan& plan) const;
  DeadByTarget JoinOnDisk(const Plan& plan) const;

  const Table& table_;
  iceberg::Type key_ = iceberg::Type::Struct({});
  std::vector<iceberg::FieldPath> key_paths_;
  std::map<std::string, iceberg::FilePtr> deletes_;
  std::vector<iceberg::FilePtr> targets_;
  std::atomic<size_t> targets_left_;
  std::atomic<bool> has_spilled_;
  Once<Plan> plan_;
  Once<DeletedKeys> keys_;
  Once<DeadByTarget> dead_;
};

// Groups the equality-delete files of some tasks into EqualitySets, so that each file is read only once.
class EqualityDeletes {
 public:
  explicit EqualityDeletes(const Table& table) : table_(table) {}

  // All tasks must be registered before any set is applied, and each task may be read only once.
  void Register(const FileTask& task);
  // The sets to apply to the task's rows.
  std::vector<EqualitySet*> SetsFor(const FileTask& task) const;
  // The number of sets that did not fit in memory.
  int64_t spilled_sets() const;

 private:
  const Table& table_;
  std::map<std::pair<iceberg::Partition, std::vector<int64_t>>, EqualitySet> sets_;
  absl::flat_hash_map<const iceberg::DataFile*, EqualitySet*> set_of_file_;
};

}  // namespace meltrun::table
