// Table metadata to and from its JSON file.
#include <fmt/format.h>

#include <algorithm>

#include "base/compression.h"
#include "base/error.h"
#include "iceberg/metadata.h"

namespace meltrun::iceberg {
namespace {

const Json& Items(const Json& object, std::string_view name) {
  static const Json kNone = Json::object();
  const Json* member = FindMember(object, name);
  return member ? *member : kNone;
}

// There are tables with ids that fit only an unsigned long. An id is just a name, so its bits will do.
int64_t SnapshotId(const Json& id) {
  return id.is_number_unsigned() ? static_cast<int64_t>(id.get<uint64_t>()) : id.get<int64_t>();
}

std::optional<int64_t> OptionalSnapshotId(const Json& object, std::string_view name) {
  const Json* id = FindMember(object, name);
  return id ? std::optional(SnapshotId(*id)) : std::nullopt;
}

void ReadLayout(const Json& json, TableMetadata& table) {
  for (const Json& schema : Items(json, "schemas")) table.schemas.push_back(SchemaFromJson(schema));
  if (table.schemas.empty()) table.schemas.push_back(SchemaFromJson(json.at("schema")));
  table.current_schema_id = json.value("current-schema-id", table.schemas.back().id);

  for (const Json& spec : Items(json, "partition-specs")) {
    table.specs.push_back({spec.at("spec-id"), PartitionFieldsFromJson(spec.at("fields"))});
  }
  if (table.specs.empty()) table.specs.push_back({0, PartitionFieldsFromJson(Items(json, "partition-spec"))});
  table.default_spec_id = json.value("default-spec-id", table.specs.back().id);
  table.last_partition_id = OptionalMember<int>(json, "last-partition-id").value_or(table.last_partition_id);
  for (const PartitionSpec& spec : table.specs) {
    for (const PartitionField& field : spec.fields)
      table.last_partition_id = std::max(table.last_partition_id, field.id);
  }
}

void ReadHistory(const Json& json, TableMetadata& table) {
  for (const Json& item : Items(json, "snapshots")) {
    auto snapshot = std::make_shared<const Snapshot>(SnapshotFromJson(item));
    table.snapshots[snapshot->id] = snapshot;
  }
  for (const auto& [name, ref] : Items(json, "refs").items()) {
    table.refs[name] = RefFromJson(ref);
  }
  if (const int64_t current = OptionalSnapshotId(json, "current-snapshot-id").value_or(-1); current != -1) {
    table.refs["main"].snapshot_id = current;
  }
  if (table.refs.contains("main") && table.current_snapshot() == nullptr) {
    throw Error("the current snapshot is missing from the table's metadata");
  }
  for (const Json& entry : Items(json, "snapshot-log")) {
    table.snapshot_log.push_back({entry.at("timestamp-ms"), SnapshotId(entry.at("snapshot-id"))});
  }
  for (const Json& entry : Items(json, "metadata-log")) {
    table.metadata_log.push_back({entry.at("timestamp-ms"), entry.at("metadata-file")});
  }
}

void NormalizeStatistics(Json& others) {
  for (const char* kind : kStatisticsMembers) {
    if (FindMember(others, kind) == nullptr) continue;
    for (Json& entry : others[kind]) {
      if (const auto id = OptionalSnapshotId(entry, "snapshot-id")) entry["snapshot-id"] = *id;
    }
  }
}

void WriteHistory(const TableMetadata& table, Json& json) {
  if (const Snapshot* current = table.current_snapshot()) json["current-snapshot-id"] = current->id;
  Json& refs = json["refs"] = Json::object();
  for (const auto& [name, ref] : table.refs) refs[name] = ToJson(ref);
  Json& snapshot_log = json["snapshot-log"] = Json::array();
  for (const auto& [time, id] : table.snapshot_log)
    snapshot_log.push_back({{"timestamp-ms", time}, {"snapshot-id", id}});
  Json& metadata_log = json["metadata-log"] = Json::array();
  for (const auto& [time, file] : table.metadata_log)
    metadata_log.push_back({{"timestamp-ms", time}, {"metadata-file", file}});
  // Last, because adding a member to an ordered object may copy those before it.
  Json& snapshots = json["snapshots"] = Json::array();
  for (const Snapshot* snapshot : table.SnapshotsInOrder()) snapshots.push_back(ToJson(*snapshot));
}

}  // namespace

Schema SchemaFromJson(const Json& json) {
  return {json.value("schema-id", 0), TypeFromJson(json),
          OptionalMember<std::vector<int>>(json, "identifier-field-ids").value_or(std::vector<int>()),
          OtherMembers(json, {"type", "fields", "schema-id", "identifier-field-ids"})};
}

Snapshot SnapshotFromJson(const Json& json) {
  return {
      .id = SnapshotId(json.at("snapshot-id")),
      .parent_id = OptionalSnapshotId(json, "parent-snapshot-id"),
      .sequence_number = OptionalMember<int64_t>(json, "sequence-number").value_or(0),
      .timestamp_ms = json.at("timestamp-ms"),
      .manifest_list = OptionalMember<std::string>(json, "manifest-list").value_or(""),
      .manifests = FindMember(json, "manifest-list") ? std::vector<std::string>()
                                                     : json.at("manifests").get<std::vector<std::string>>(),
      .summary = PropertiesIn(json, "summary"),
      .schema_id = OptionalMember<int>(json, "schema-id"),
      .first_row_id = OptionalMember<int64_t>(json, "first-row-id"),
      .added_rows = OptionalMember<int64_t>(json, "added-rows"),
      .others =
          OtherMembers(json, {"snapshot-id", "parent-snapshot-id", "sequence-number", "timestamp-ms", "manifest-list",
                              "manifests", "summary", "schema-id", "first-row-id", "added-rows"}),
  };
}

SnapshotRef RefFromJson(const Json& json) {
  return {SnapshotId(json.at("snapshot-id")), json.at("type"), OtherMembers(json, {"snapshot-id", "type"})};
}

Json ToJson(const Schema& schema) {
  Json json = ToJson(schema.row);
  json["schema-id"] = schema.id;
  if (!schema.identifier_ids.empty()) json["identifier-field-ids"] = schema.identifier_ids;
  json.update(schema.others);
  return json;
}

Json ToJson(const PartitionSpec& spec) { return {{"spec-id", spec.id}, {"fields", ToJson(spec.fields)}}; }

Json ToJson(const Snapshot& snapshot) {
  Json json = {{"sequence-number", snapshot.sequence_number}, {"snapshot-id", snapshot.id}};
  if (snapshot.parent_id) json["parent-snapshot-id"] = *snapshot.parent_id;
  json["timestamp-ms"] = snapshot.timestamp_ms;
  if (!snapshot.summary.empty()) json["summary"] = snapshot.summary;
  if (snapshot.manifest_list.empty()) {
    json["manifests"] = snapshot.manifests;
  } else {
    json["manifest-list"] = snapshot.manifest_list;
  }
  if (snapshot.schema_id) json["schema-id"] = *snapshot.schema_id;
  if (snapshot.first_row_id) json["first-row-id"] = *snapshot.first_row_id;
  if (snapshot.added_rows) json["added-rows"] = *snapshot.added_rows;
  json.update(snapshot.others);
  return json;
}

Json ToJson(const SnapshotRef& ref) {
  Json json = {{"snapshot-id", ref.snapshot_id}, {"type", ref.type}};
  json.update(ref.others);
  return json;
}

Json ParseMetadataJson(std::string_view file) {
  return file.starts_with("\x1f\x8b") ? ParseJson(Decompress(Codec::kGzip, file)) : ParseJson(file);
}

TableMetadata ParseMetadata(std::string_view file) { return MetadataFromJson(ParseMetadataJson(file)); }

TableMetadata MetadataFromJson(const Json& json) {
  TableMetadata table{.format_version = json.at("format-version")};
  if (table.format_version < 1 || table.format_version > 3) {
    throw Error(fmt::format("Iceberg format version {} is not supported", table.format_version),
                "meltrun reads versions 1 to 3.");
  }
  table.uuid = OptionalMember<std::string>(json, "table-uuid").value_or("");
  table.location = json.at("location");
  while (table.location.ends_with('/')) table.location.pop_back();
  table.last_sequence_number = OptionalMember<int64_t>(json, "last-sequence-number").value_or(0);
  table.last_updated_ms = json.at("last-updated-ms");
  table.last_column_id = json.at("last-column-id");
  table.next_row_id = OptionalMember<int64_t>(json, "next-row-id").value_or(0);
  table.properties = PropertiesIn(json, "properties");
  ReadLayout(json, table);
  ReadHistory(json, table);
  table.others = OtherMembers(json, {"format-version",
                                     "table-uuid",
                                     "location",
                                     "last-sequence-number",
                                     "last-updated-ms",
                                     "last-column-id",
                                     "next-row-id",
                                     "properties",
                                     "schema",
                                     "schemas",
                                     "current-schema-id",
                                     "partition-spec",
                                     "partition-specs",
                                     "default-spec-id",
                                     "last-partition-id",
                                     "snapshots",
                                     "refs",
                                     "current-snapshot-id",
                                     "snapshot-log",
                                     "metadata-log"});
  NormalizeStatistics(table.others);
  return table;
}

std::string SerializeMetadata(const TableMetadata& table) {
  Json json = {
      {"format-version", table.format_version},
      {"table-uuid", table.uuid},
      {"location", table.location},
      {"last-sequence-number", table.last_sequence_number},
      {"last-updated-ms", table.last_updated_ms},
      {"last-column-id", table.last_column_id},
      {"current-schema-id", table.current_schema_id},
      {"schemas", Json::array()},
      {"default-spec-id", table.default_spec_id},
      {"partition-specs", Json::array()},
      {"last-partition-id", table.last_partition_id},
      {"default-sort-order-id", 0},
      {"sort-orders", Json::array({{{"order-id", 0}, {"fields", Json::array()}}})},
      {"properties", table.properties},
  };
  for (const Schema& schema : table.schemas) json["schemas"].push_back(ToJson(schema));
  for (const PartitionSpec& spec : table.specs) json["partition-specs"].push_back(ToJson(spec));
  if (table.format_version == 1) {
    json.erase("last-sequence-number");
    json.update({{"schema", ToJson(table.schema())}, {"partition-spec", ToJson(table.spec().fields)}});
  }
  if (table.format_version >= 3) json["next-row-id"] = table.next_row_id;
  json.update(table.others);
  WriteHistory(table, json);
  return JsonText(json);
}

}  // namespace meltrun::iceberg
