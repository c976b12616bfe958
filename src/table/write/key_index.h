#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "table/read/plan.h"
#include "table/write/key_run.h"

namespace meltrun::table {

// Finds the rows that hold a key, anywhere in a table.
//
// It records every row of a data file, deleted or not, and files never change. So no commit, rollback or expiry by any
// engine can make it wrong: it only has to read the files that it has not seen. Large runs lie in the cache folder,
// which bounds memory and spares a restart most of that reading.
class KeyIndex {
 public:
  struct Match {
    uint32_t key;   // An index into the keys sought.
    uint32_t task;  // An index into the files searched.
    uint32_t position;
    int64_t row_id;
  };

  // `key` is a struct of the table's key columns.
  KeyIndex(const Table& table, iceberg::Type key);

  const iceberg::Type& key() const { return key_; }
  // Of the runs in the cache folder.
  int64_t StoredBytes() const;

  // Every row of `live`, which are all of the table's data files, that has one of the sorted `keys`.
  std::vector<Match> Find(const std::vector<FileTask>& live, std::span<const Key> keys);

  // Learns of files that were just written, so that they need not be read. `fill` adds all of their rows.
  void Add(std::vector<std::string> files, const std::function<void(KeyRun&)>& fill);

  // Leaves runs for files that are yet to be committed in the cache folder, where an index that meets them finds them.
  void Prepare(const std::vector<iceberg::DataFile>& files) &&;

 private:
  using RunPtr = std::unique_ptr<KeyRun>;

  void AdoptStoredRuns(std::vector<FileTask>& unseen);
  void Follow(const std::vector<FileTask>& live);
  void ReadKeys(const std::vector<FileTask>& unseen);
  RunPtr MakeRun(std::vector<std::string> files, const std::function<void(KeyRun&)>& fill) const;
  RunPtr RunOf(std::vector<std::string> files, std::vector<KeyEntry> entries) const;
  RunPtr Merge(std::span<const RunPtr> runs) const;
  void MergeSimilarRuns();
  std::vector<Match> Search(std::span<const Key> keys) const;

  const Table& table_;
  iceberg::Type key_;
  std::filesystem::path folder_;
  std::shared_ptr<const int> membership_;
  bool stores_all_runs_ = false;
  bool has_searched_ = false;
  std::vector<RunPtr> runs_;
  absl::flat_hash_map<std::string, uint32_t> task_of_file_;  // The files that were live at the last search.
};

}  // namespace meltrun::table
