#pragma once

#include <memory>
#include <span>
#include <vector>

#include "iceberg/puffin.h"
#include "table/commit/change.h"
#include "table/write/key_index.h"

namespace meltrun::table {

// Deletes rows by key, as positions: with vectors in format version 3, and position-delete files in version 2.
// Either way a data file keeps one set of deletes, merged from all its earlier ones.
class RowDeleter {
 public:
  RowDeleter(const Table& table, iceberg::Type key) : table_(table), index_(table, std::move(key)) {}

  KeyIndex& index() { return index_; }

  // Adds to `change` what deletes every row of the table's current snapshot that has one of the sorted `keys`.
  // Returns for each key the id of the row it had, or kInheritedRowId.
  std::vector<int64_t> Delete(std::span<const Key> keys, Change& change);

 private:
  // A data file's dead positions, valid while its deletes are those named.
  struct Dead {
    std::set<std::string> deletes;
    iceberg::Bitmap positions;
  };

  std::vector<Dead*> LoadDead(const std::vector<FileTask>& tasks, const std::vector<KeyIndex::Match>& matches);
  void WriteDeletes(const std::vector<const FileTask*>& touched, Change& change);

  const Table& table_;
  KeyIndex index_;
  std::map<std::string, Dead> dead_;
};

}  // namespace meltrun::table
