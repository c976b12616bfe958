#pragma once

#include <map>
#include <memory>

#include "table/table.h"

namespace meltrun::table {

// Follows a table's snapshots from child to parent. Where one has expired, it looks in the earlier metadata files that
// the table's metadata log names, newest first.
class Lineage {
 public:
  explicit Lineage(const Table& table) : table_(table), unread_(table.metadata().metadata_log.size()) {}

  // Null if `child` has no parent with a lower sequence number, or no metadata file tells of it any more. The result
  // lives as long as this object. If it has expired, its files may be gone.
  const iceberg::Snapshot* ParentOf(const iceberg::Snapshot& child);

 private:
  const iceberg::Snapshot* KnownParentOf(const iceberg::Snapshot& child) const;
  void ReadEarlierVersion();

  const Table& table_;
  size_t unread_;  // The entries at the start of the metadata log.
  std::map<int64_t, std::shared_ptr<const iceberg::Snapshot>> earlier_;
  std::map<int64_t, int64_t> parent_ids_;  // PyIceberg erases a snapshot's link to a parent that expires.
};

}  // namespace meltrun::table
