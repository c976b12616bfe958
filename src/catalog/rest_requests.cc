#include "catalog/rest_requests.h"

#include <algorithm>

#include "base/error.h"

namespace meltrun::catalog {
namespace {

using namespace iceberg;

Json Requirements(const TableMetadata& base) {
  const Snapshot* current = base.current_snapshot();
  return {
      {{"type", "assert-table-uuid"}, {"uuid", base.uuid}},
      {{"type", "assert-ref-snapshot-id"}, {"ref", "main"}, {"snapshot-id", current ? Json(current->id) : Json()}},
      {{"type", "assert-current-schema-id"}, {"current-schema-id", base.current_schema_id}},
      {{"type", "assert-last-assigned-field-id"}, {"last-assigned-field-id", base.last_column_id}},
      {{"type", "assert-default-spec-id"}, {"default-spec-id", base.default_spec_id}},
  };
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
}

void AddHistoryUpdates(const TableMetadata& base, const TableMetadata& next, Json& updates) {
  for (const Snapshot* snapshot : next.SnapshotsInOrder()) {
    if (base.snapshots.contains(snapshot->id)) continue;
    updates.push_back({{"action", "add-snapshot"}, {"snapshot", ToJson(*snapshot)}});
  }
  for (const auto& [name, ref] : next.refs) {
    if (base.refs.contains(name) && base.refs.at(name).snapshot_id == ref.snapshot_id) continue;
    updates.push_back({{"action", "set-snapshot-ref"}, {"ref-name", name}});
    updates.back().update(ToJson(ref));
  }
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
  // No update below could express these.
  Invariant(next.location == base.location && next.default_spec_id == base.default_spec_id &&
            next.snapshots.size() >= base.snapshots.size() && next.refs.size() >= base.refs.size());
  Json updates = Json::array();
  AddLayoutUpdates(base, next, updates);
  AddHistoryUpdates(base, next, updates);
  AddPropertyUpdates(base.properties, next.properties, updates);
  return {{"requirements", Requirements(base)}, {"updates", updates}};
}

}  // namespace meltrun::catalog
