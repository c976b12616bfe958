#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "table/key_index/key_run.h"
#include "table/read/plan.h"

namespace meltrun::table {

// Maps keys to the files and positions of their rows, so that an upsert can delete old rows by position.
//
// It records every row of a data file, deleted or not, and data files never change. So no commit, rollback or expiry by
// any engine can make it wrong: it only has to read the files that it has not seen. The entries are held in sorted
// runs. Large runs are stored in the cache folder, which bounds memory and saves most of that reading after a restart.
class KeyIndex {
 public:
  // A row that has one of the keys passed to Find.
  struct Match {
    uint32_t key;   // An index into `keys`.
    uint32_t task;  // An index into `live`.
    uint32_t position;
    int64_t row_id;  // The id stored in the row, or kInheritedRowId.
  };

  // `key` is a struct of the table's key columns.
  KeyIndex(const Table& table, iceberg::Type key);

  // Deletes the stored runs that cover a file in the table's data folder, or one of `other_files`.
  static void RemoveAllOf(const Table& table, const std::set<std::string>& other_files);

  const iceberg::Type& key() const { return key_; }
  // The total size of this index's runs in the cache folder.
  int64_t StoredBytes() const;

  // Returns every row, deleted or not, that has one of the sorted `keys`. `live` must be all of the table's data files;
  // any that are not indexed yet are read first.
  std::vector<Match> Find(const std::vector<FileTask>& live, std::span<const Key> keys);

  // Indexes files that were just written, so that they need not be read back. `fill` adds an entry for each of their
  // rows to the run, in key order.
  void Add(std::vector<std::string> files, const std::function<void(KeyRun&)>& fill);

  // Indexes files that are about to be committed, and leaves the runs in the cache folder for another KeyIndex to
  // adopt.
  void Prepare(const std::vector<iceberg::DataFile>& files) &&;

 private:
  using RunPtr = std::unique_ptr<KeyRun>;

  // Opens the runs in the cache folder that cover some of `unindexed`, and removes the covered files from that list.
  void AdoptStoredRuns(std::vector<FileTask>& unindexed);
  // Makes the runs cover the `live` files: drops the runs that are no longer needed, and indexes new files.
  void SyncWith(const std::vector<FileTask>& live);
  void ReadKeys(const std::vector<FileTask>& unindexed);
  RunPtr MakeRun(std::vector<std::string> files, const std::function<void(KeyRun&)>& fill) const;
  RunPtr RunOf(std::vector<std::string> files, std::vector<KeyEntry> entries) const;
  RunPtr Merge(std::span<const RunPtr> runs) const;
  void MergeSimilarRuns();
  std::vector<Match> Search(std::span<const Key> keys) const;

  const Table& table_;
  iceberg::Type key_;
  std::filesystem::path folder_;
  std::shared_ptr<const int> instance_token_;  // A copy of Environment::key_indexes.
  bool stores_all_runs_ = false;               // Even small runs go to the cache folder.
  bool has_searched_ = false;                  // Whether AdoptStoredRuns has run.
  std::vector<RunPtr> runs_;
  absl::flat_hash_map<std::string, uint32_t> task_of_file_;  // The files that were live at the last search.
};

}  // namespace meltrun::table
