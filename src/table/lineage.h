#pragma once

#include <map>
#include <memory>

#include "table/table.h"

namespace meltrun::table {

// Follows a table's snapshots from child to parent. It finds expired snapshots in the earlier metadata files that the
// table's metadata log lists, newest first.
class Lineage {
 public:
  explicit Lineage(const Table& table) : table_(table), unread_(table.metadata().metadata_log.size()) {}

  // Returns null if `child` has no parent with a lower sequence number, or if no metadata file lists the parent any
  // more. The result lives as long as this object. An expired parent's files may have been deleted.
  const iceberg::Snapshot* ParentOf(const iceberg::Snapshot& child);

 private:
  const iceberg::Snapshot* KnownParentOf(const iceberg::Snapshot& child) const;
  void ReadEarlierVersion();

  const Table& table_;
  size_t unread_;  // The number of entries at the start of the metadata log that have not been read.
  // The snapshots of the metadata files read so far.
  std::map<int64_t, std::shared_ptr<const iceberg::Snapshot>> earlier_;
  std::map<int64_t, int64_t> parent_ids_;  // By child id. PyIceberg erases the link to a parent that expires.
};

}  // namespace meltrun::table
