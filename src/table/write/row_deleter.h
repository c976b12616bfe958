#pragma once

#include <span>
#include <vector>

#include "table/claims.h"
#include "table/key_index/key_index.h"
#include "table/write/dead_rows.h"
#include "table/write/fill_in.h"

namespace meltrun::table {

// Finds a table's rows through the key index, to read them or to delete them by position. Each commit attempt calls
// Begin, then any other methods, then Finish. Each call sees the effects of the earlier ones in the attempt.
class RowDeleter {
 public:
  RowDeleter(const Table& table, iceberg::Type key) : table_(table), index_(table, std::move(key)), dead_(table) {}

  KeyIndex& index() { return index_; }

  // Adds where the table's current snapshot has rows, dead or alive, with one of the sorted `keys`, by the data files'
  // paths. It is no part of a commit attempt.
  void AddPositionsOf(std::span<const Key> keys, std::map<std::string, iceberg::Bitmap>& positions);

  // `live` are the data files of the snapshot that the commit builds on.
  void Begin(std::vector<FileTask> live);
  // Makes the rows of a data file that this commit adds visible to later calls.
  void Include(FileTask task);

  // Deletes every row that has one of the sorted `keys`. Returns each key's old row id, or kInheritedRowId if it has
  // none.
  std::vector<int64_t> Delete(std::span<const Key> keys);
  // Deletes every row that has the key of some row of `others`, which are not among the included files.
  void DeleteKeysOf(const std::vector<FileTask>& others);
  // Deletes one row for each of `keys`, which may repeat. Returns false if some key has too few rows.
  bool DeleteOneEach(std::vector<Key> keys);
  // Reads the live rows that have the sorted `keys`. If a key has several rows, `row_of_key` names the newest.
  StoredRows Read(std::span<const Key> keys, const iceberg::Type& columns);

  // The tasks whose files pass `is_wanted`, with the deletes of this attempt. They must not outlast the attempt.
  std::vector<FileTask> TasksThat(const std::function<bool(const iceberg::DataFile&)>& is_wanted) const;

  // Writes the position deletes and adds them to `change`, which must already add the included files. An included file
  // with no row left is taken out of `change`, and so are the included deletes that new ones replace.
  void Finish(Change& change);

 private:
  // Returns the matches that no position delete has removed, ordered by task and position.
  std::vector<KeyIndex::Match> Find(std::span<const Key> keys);

  const Table& table_;
  KeyIndex index_;
  DeadRows dead_;
  Claim claim_{table_, Claim::Kind::kKeyIndex};
  std::vector<FileTask> tasks_;
  std::vector<iceberg::Bitmap> newly_dead_;  // For each task, the positions deleted in this attempt.
};

}  // namespace meltrun::table
