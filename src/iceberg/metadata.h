#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/properties.h"
#include "iceberg/partition.h"
#include "iceberg/type.h"

// The contents of a table's metadata file. In each struct, `others` holds the JSON members that meltrun does not
// interpret, so that they are written back unchanged.
namespace meltrun::iceberg {

// One version of a table's columns.
struct Schema {
  int id = 0;
  Type row;
  std::vector<int> identifier_ids;  // The field ids of the table's key.
  Json others = Json::object();
};

// The state of a table after one commit.
struct Snapshot {
  int64_t id = 0;
  std::optional<int64_t> parent_id;
  int64_t sequence_number = 0;
  int64_t timestamp_ms = 0;
  std::string manifest_list;
  std::vector<std::string> manifests;  // Format version 1 may have these in place of a list.
  Properties summary;
  std::optional<int> schema_id;
  std::optional<int64_t> first_row_id;
  std::optional<int64_t> added_rows;
  Json others = Json::object();
};

// A branch or a tag.
struct SnapshotRef {
  int64_t snapshot_id = 0;
  std::string type = "branch";
  Json others = Json::object();
};

// Records when a snapshot became the current one.
struct SnapshotLogEntry {
  int64_t timestamp_ms = 0;
  int64_t snapshot_id = 0;
};

// Points to an earlier metadata file of the table.
struct MetadataLogEntry {
  int64_t timestamp_ms = 0;
  std::string location;
};

// The members of a table's `others` that list files of statistics, each for one snapshot.
inline constexpr std::array kStatisticsMembers = {"statistics", "partition-statistics"};

// One version of a table's metadata.
struct TableMetadata {
  int format_version = 3;
  std::string uuid;
  std::string location;
  int64_t last_sequence_number = 0;
  int64_t last_updated_ms = 0;
  int last_column_id = 0;
  int last_partition_id = kFirstPartitionFieldId - 1;
  int64_t next_row_id = 0;
  int current_schema_id = 0;
  int default_spec_id = 0;
  std::vector<Schema> schemas;
  std::vector<PartitionSpec> specs;
  Properties properties;
  std::map<int64_t, std::shared_ptr<const Snapshot>> snapshots;
  std::map<std::string, SnapshotRef> refs;  // "main" is the current snapshot.
  std::vector<SnapshotLogEntry> snapshot_log;
  std::vector<MetadataLogEntry> metadata_log;
  Json others = Json::object();

  // These return the current schema, the default partition spec, or the one with an id. They throw if it does not
  // exist.
  const Schema& schema() const { return SchemaById(current_schema_id); }
  const PartitionSpec& spec() const { return SpecById(default_spec_id); }
  const Schema& SchemaById(int id) const;
  const PartitionSpec& SpecById(int id) const;

  // These return null if the table has no such snapshot.
  const Snapshot* current_snapshot() const;
  const Snapshot* FindSnapshot(int64_t id) const;
  // Returns all snapshots, oldest first.
  std::vector<const Snapshot*> SnapshotsInOrder() const;
  // Returns the snapshot of a branch or tag, followed by those of its ancestors that have not expired, newest first.
  std::vector<const Snapshot*> Ancestry(const std::string& ref = "main") const;
  // Whether the snapshot is the current one or one of its ancestors.
  bool IsAncestor(int64_t snapshot_id) const;

  // Returns the current schema if it has the field, else the newest schema that does, else null. Delete files and old
  // partition specs may refer to a dropped field.
  const Schema* SchemaWithField(int field_id) const;
  // Returns the type of the column that a partition field is derived from, or string if no schema has that column.
  Type SourceType(const PartitionField& field) const;
  // Returns the struct type of a spec's partition values.
  Type PartitionType(int spec_id) const;
  // Returns the name and the human-readable value of each field of `partition`.
  std::vector<std::pair<std::string, std::string>> Describe(const Partition& partition) const;
  // Returns `partition` as text, like "day=2024-03-01, region=north".
  std::string NameOf(const Partition& partition) const;

  std::string DataFolder() const { return Property("write.data.path", location + "/data"); }
  std::string MetadataFolder() const { return Property("write.metadata.path", location + "/metadata"); }

  std::string Property(std::string_view name, std::string_view fallback = "") const {
    return TextProperty(properties, name, fallback);
  }
  int64_t IntegerProperty(std::string_view name, int64_t fallback) const {
    return meltrun::IntegerProperty(properties, name, fallback);
  }
  bool BooleanProperty(std::string_view name, bool fallback) const {
    return meltrun::BooleanProperty(properties, name, fallback);
  }
};

using MetadataPtr = std::shared_ptr<const TableMetadata>;

// The JSON in a metadata file of a table or a view, plain or gzipped.
Json ParseMetadataJson(std::string_view file);
// Parses a table's metadata file of format version 1 to 3.
TableMetadata ParseMetadata(std::string_view file);
TableMetadata MetadataFromJson(const Json& json);
std::string SerializeMetadata(const TableMetadata& table);
Schema SchemaFromJson(const Json& json);
Snapshot SnapshotFromJson(const Json& json);
SnapshotRef RefFromJson(const Json& json);
Json ToJson(const Schema& schema);
Json ToJson(const PartitionSpec& spec);
Json ToJson(const Snapshot& snapshot);
Json ToJson(const SnapshotRef& ref);

}  // namespace meltrun::iceberg
