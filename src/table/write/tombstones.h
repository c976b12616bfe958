#pragma once

#include <map>

#include "iceberg/literal.h"
#include "table/keys.h"
#include "table/table.h"

namespace meltrun::table {

class TableWriter;

// What the name of a table's tombstones adds to its own.
inline constexpr const char* kTombstonesSuffix = "_tombstones";

// The delete of a key that had the highest version.
struct Tombstone {
  iceberg::Literal version;  // Null if the key is not known to have been deleted.
  int64_t time_us = 0;
};
using TombstoneMap = std::map<Key, Tombstone>;

// The deletes of a table with a version column, which keep late changes from bringing rows back. They are in a table of
// their own, until its data expiry removes them.
//
// They are committed before the deletes themselves. After a crash between the two, a replay skips some changes that the
// delete would undo anyway.
class Tombstones {
 public:
  explicit Tombstones(const Table& main);
  ~Tombstones();

  // Their own table. It does not exist until a key has been deleted.
  const Table& table() const { return table_; }

  // One for each of the sorted `keys`. `version` is the main table's version column.
  std::vector<Tombstone> Read(std::span<const Key> keys, const iceberg::Field& version);
  void Commit(const TombstoneMap& tombstones, const iceberg::Field& version);

 private:
  TableWriter& writer();
  bool AreOfAnotherTable(const iceberg::Field& version) const;

  const Table& main_;
  Table table_;
  std::unique_ptr<TableWriter> writer_;
  bool has_committed_ = false;
};

}  // namespace meltrun::table
