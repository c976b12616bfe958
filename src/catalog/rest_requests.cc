#include "catalog/rest_requests.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/error.h"
#include "iceberg/sort_order.h"

namespace meltrun::catalog {
namespace {

using namespace iceberg;

std::optional<int64_t> TargetOf(const TableMetadata& table, const std::string& ref) {
  return table.refs.contains(ref) ? std::optional(table.refs.at(ref).snapshot_id) : std::nullopt;
}

std::vector<int64_t> RemovedSnapshots(const TableMetadata& base, const TableMetadata& next) {
  std::vector<int64_t> ids(std::from_range, base.snapshots | std::views::keys);
  std::erase_if(ids, [&](int64_t id) { return next.snapshots.contains(id); });
  return ids;
}

Json Requirements(const TableMetadata& base, const TableMetadata& next) {
  Json requirements = {
      {{"type", "assert-table-uuid"}, {"uuid", base.uuid}},
      {{"type", "assert-current-schema-id"}, {"current-schema-id", base.current_schema_id}},
      {{"type", "assert-last-assigned-field-id"}, {"last-assigned-field-id", base.last_column_id}},
      {{"type", "assert-default-spec-id"}, {"default-spec-id", base.default_spec_id}},
  };
  if (next.last_partition_id != base.last_partition_id)
    requirements.push_back(
        {{"type", "assert-last-assigned-partition-id"}, {"last-assigned-partition-id", base.last_partition_id}});
  std::set<std::string> refs = {"main"};
  for (const TableMetadata* version : {&base, &next}) refs.insert_range(version->refs | std::views::keys);
  // Which snapshots may go depends on every ref, and a new one's sequence number on every branch.
  const bool depends_on_all =
      !RemovedSnapshots(base, next).empty() || next.last_sequence_number != base.last_sequence_number;
  for (const std::string& ref : refs) {
    if (ref != "main" && !depends_on_all && TargetOf(base, ref) == TargetOf(next, ref)) continue;
    requirements.push_back({{"type", "assert-ref-snapshot-id"}, {"ref", ref}, {"snapshot-id", TargetOf(base, ref)}});
  }
  return requirements;
}

void AddLayoutUpdates(const TableMetadata& base, const TableMetadata& next, Json& updates) {
  if (next.format_version != base.format_version) {
    updates.push_back({{"action", "upgrade-format-version"}, {"format-version", next.format_version}});
  }
  for (const Schema& schema : next.schemas) {
    if (std::ranges::contains(base.schemas, schema.id, &Schema::id)) continue;
    updates.push_back({{"action", "add-schema"}, {"schema", ToJson(schema)}, {"last-column-id", next.last_column_id}});
  }
  if (next.current_schema_id != base.current_schema_id) {
    updates.push_back({{"action", "set-current-schema"}, {"schema-id", next.current_schema_id}});
  }
  for (const PartitionSpec& spec : next.specs) {
    if (std::ranges::contains(base.specs, spec.id, &PartitionSpec::id)) continue;
    updates.push_back({{"action", "add-spec"}, {"spec", ToJson(spec)}});
  }
  if (next.default_spec_id != base.default_spec_id) {
    const bool is_new = !std::ranges::contains(base.specs, next.default_spec_id, &PartitionSpec::id);
    updates.push_back({{"action", "set-default-spec"}, {"spec-id", is_new ? -1 : next.default_spec_id}});
  }
  if (const int id = DefaultSortOrderId(next); id != DefaultSortOrderId(base)) {
    // The server numbers a new order itself, and -1 stands for that number.
    updates.push_back({{"action", "add-sort-order"},
                       {"sort-order", {{"order-id", id}, {"fields", ToJson(SortOrders(next).at(id))}}}});
    updates.push_back(
        {{"action", "set-default-sort-order"}, {"sort-order-id", SortOrders(base).contains(id) ? id : -1}});
  }
}

void AddHistoryUpdates(const TableMetadata& base, const TableMetadata& next, Json& updates) {
  for (const Snapshot* snapshot : next.SnapshotsInOrder()) {
    if (base.snapshots.contains(snapshot->id)) continue;
    updates.push_back({{"action", "add-snapshot"}, {"snapshot", ToJson(*snapshot)}});
  }
  for (const auto& [name, ref] : next.refs) {
    if (TargetOf(base, name) == ref.snapshot_id) continue;
    updates.push_back({{"action", "set-snapshot-ref"}, {"ref-name", name}});
    updates.back().update(ToJson(ref));
  }
  for (const auto& [name, ref] : base.refs) {
    if (!next.refs.contains(name)) updates.push_back({{"action", "remove-snapshot-ref"}, {"ref-name", name}});
  }
  // One at a time, since older Java servers take no more.
  for (const int64_t id : RemovedSnapshots(base, next))
    updates.push_back({{"action", "remove-snapshots"}, {"snapshot-ids", Json::array({id})}});
}

void AddPropertyUpdates(const Properties& base, const Properties& next, Json& updates) {
  Properties changed;
  std::ranges::set_difference(next, base, std::inserter(changed, changed.end()));
  if (!changed.empty()) updates.push_back({{"action", "set-properties"}, {"updates", changed}});
  Json removed = Json::array();
  for (const auto& [name, value] : base) {
    if (!next.contains(name)) removed.push_back(name);
  }
  if (!removed.empty()) updates.push_back({{"action", "remove-properties"}, {"removals", removed}});
}

}  // namespace

Json CreateRequest(const TableName& name, const TableMetadata& table) {
  Invariant(table.snapshots.empty());
  return {{"name", name.table},
          {"schema", ToJson(table.schema())},
          {"partition-spec", ToJson(table.spec())},
          {"stage-create", false},
          {"properties", Overlaid(table.properties, {{"format-version", std::to_string(table.format_version)}})}};
}

Json CommitRequest(const TableMetadata& base, const TableMetadata& next) {
  // No update below could express it.
  Invariant(next.location == base.location);
  Json updates = Json::array();
  AddLayoutUpdates(base, next, updates);
  AddHistoryUpdates(base, next, updates);
  AddPropertyUpdates(base.properties, next.properties, updates);
  return {{"requirements", Requirements(base, next)}, {"updates", updates}};
}

Json CreateRequest(const TableName& name, const ViewMetadata& view) {
  return {{"name", name.table},
          {"schema", ToJson(view.schema())},
          {"view-version", ToJson(view.version())},
          {"properties", view.properties}};
}

// The server numbers a new schema or version itself, and -1 stands for that number.
Json CommitRequest(const ViewMetadata& base, const ViewMetadata& next) {
  Invariant(next.location == base.location);
  Json updates = Json::array();
  ViewVersion version = next.version();
  if (!std::ranges::contains(base.schemas, version.schema_id, &Schema::id)) {
    updates.push_back({{"action", "add-schema"}, {"schema", ToJson(next.schema())}});
    version.schema_id = -1;
  }
  const bool is_new = !std::ranges::contains(base.versions, version.id, &ViewVersion::id);
  if (is_new) updates.push_back({{"action", "add-view-version"}, {"view-version", ToJson(version)}});
  updates.push_back({{"action", "set-current-view-version"}, {"view-version-id", is_new ? -1 : version.id}});
  AddPropertyUpdates(base.properties, next.properties, updates);
  return {{"requirements", Json::array({{{"type", "assert-view-uuid"}, {"uuid", base.uuid}}})}, {"updates", updates}};
}

}  // namespace meltrun::catalog
