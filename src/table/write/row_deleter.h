#pragma once

#include <span>
#include <vector>

#include "table/claims.h"
#include "table/write/dead_rows.h"
#include "table/write/filling.h"
#include "table/write/key_index.h"

namespace meltrun::table {

// Finds rows by key, to read them or to delete them as positions. It works on one attempt at a commit, from Begin to
// Finish, and each call sees what those before it did.
class RowDeleter {
 public:
  RowDeleter(const Table& table, iceberg::Type key) : table_(table), index_(table, std::move(key)), dead_(table) {}

  KeyIndex& index() { return index_; }

  // `live` are the data files that the commit builds on.
  void Begin(std::vector<FileTask> live);
  // One that the commit adds.
  void Include(const iceberg::DataFile& file);

  // Deletes every row that has one of the sorted `keys`. Returns for each key the id of its row, or kInheritedRowId.
  std::vector<int64_t> Delete(std::span<const Key> keys);
  // Deletes one row for each of `keys`, which may repeat. False if there are too few.
  bool DeleteOneEach(std::vector<Key> keys);
  // The rows that the sorted `keys` have. Of a key's copies it is the newest.
  StoredRows Read(std::span<const Key> keys, const iceberg::Type& columns);

  // Adds the deletes to `change`, which has the included files.
  void Finish(Change& change);

 private:
  // Those that no position delete has removed, in the order of tasks and positions.
  std::vector<KeyIndex::Match> Find(std::span<const Key> keys);

  const Table& table_;
  KeyIndex index_;
  DeadRows dead_;
  Claim claim_{table_, Claim::Kind::kKeyIndex};
  std::vector<FileTask> tasks_;
  std::vector<iceberg::Bitmap> newly_dead_;  // For each task.
};

}  // namespace meltrun::table
