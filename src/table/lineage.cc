#include "table/lineage.h"

#include "catalog/metadata_files.h"

namespace meltrun::table {

const iceberg::Snapshot* Lineage::ParentOf(const iceberg::Snapshot& child) {
  while (KnownParentOf(child) == nullptr && unread_ > 0) ReadEarlierVersion();
  const iceberg::Snapshot* parent = KnownParentOf(child);
  return parent != nullptr && parent->sequence_number < child.sequence_number ? parent : nullptr;
}

const iceberg::Snapshot* Lineage::KnownParentOf(const iceberg::Snapshot& child) const {
  const auto link = parent_ids_.find(child.id);
  const std::optional<int64_t> id = link == parent_ids_.end() ? child.parent_id : link->second;
  if (!id) return nullptr;
  if (const iceberg::Snapshot* retained = table_.metadata().FindSnapshot(*id)) return retained;
  const auto expired = earlier_.find(*id);
  return expired == earlier_.end() ? nullptr : expired->second.get();
}

void Lineage::ReadEarlierVersion() try {
  const std::string& location = table_.metadata().metadata_log[--unread_].location;
  const catalog::TableVersion version = catalog::ReadVersion(table_.environment().store, location);
  for (const auto& [id, snapshot] : version.metadata->snapshots) {
    earlier_.emplace(id, snapshot);
    if (snapshot->parent_id) parent_ids_.emplace(id, *snapshot->parent_id);
  }
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kNotFound && error.kind() != ErrorKind::kDenied) throw;
}

}  // namespace meltrun::table
