#include "iceberg/metadata.h"

#include <absl/strings/str_replace.h>

#include "testing/support.h"

namespace meltrun::iceberg {
namespace {

constexpr std::string_view kForeignMetadata = R"json({
  "format-version": 3, "table-uuid": "u", "location": "/t", "last-sequence-number": 1, "last-updated-ms": 5,
  "last-column-id": 3, "next-row-id": 7, "current-schema-id": 0, "default-spec-id": 0, "last-partition-id": 1000,
  "schemas": [{"type": "struct", "schema-id": 0, "identifier-field-ids": [1], "later": 1, "fields": [
    {"id": 1, "name": "id", "required": true, "type": "decimal(9, 2)", "doc": "d", "write-default": "1.00"},
    {"id": 2, "name": "v", "required": false,
     "type": {"type": "list", "element-id": 3, "element": "geometry(srid:4326)", "element-required": true}}]}],
  "partition-specs": [
    {"spec-id": 0, "fields": [{"name": "z", "transform": "zorder", "field-id": 1000, "source-ids": [1, 2]}]}],
  "default-sort-order-id": 1, "sort-orders": [{"order-id": 1, "fields": [{"source-id": 1}]}],
  "properties": {"a": "b"}, "statistics": [{"snapshot-id": 9223372036854775807}],
  "current-snapshot-id": 9223372036854775807,
  "refs": {"main": {"snapshot-id": 9223372036854775807, "type": "branch", "min-snapshots-to-keep": 3}},
  "snapshots": [{"snapshot-id": 9223372036854775807, "sequence-number": 1, "timestamp-ms": 5, "manifest-list": "/l",
                 "summary": {"operation": "append"}, "first-row-id": 0, "added-rows": 7, "key-id": "k"}],
  "snapshot-log": [{"timestamp-ms": 5, "snapshot-id": 9223372036854775807}],
  "metadata-log": [{"timestamp-ms": 4, "metadata-file": "/m"}]})json";

TEST(Metadata, KeepsWhatItDoesNotKnow) {
  EXPECT_EQ(nlohmann::json::parse(SerializeMetadata(ParseMetadata(kForeignMetadata))),
            nlohmann::json::parse(kForeignMetadata));
}

TEST(Metadata, OnlyASnapshotsIdMayPassALong) {
  Json snapshot = {{"snapshot-id", 9876543210123456789U}, {"timestamp-ms", 1}, {"manifest-list", "list.avro"}};
  EXPECT_EQ(SnapshotFromJson(snapshot).id, -8570200863586094827);
  snapshot["sequence-number"] = snapshot["snapshot-id"];
  EXPECT_THROW(SnapshotFromJson(snapshot), Json::exception);
}

TEST(Metadata, StatisticsNameTheirSnapshotAsItDoes) {
  const TableMetadata table =
      ParseMetadata(absl::StrReplaceAll(kForeignMetadata, {{"9223372036854775807", "9876543210123456789"}}));
  EXPECT_EQ(table.others["statistics"][0]["snapshot-id"].get<int64_t>(), table.current_snapshot()->id);
}

TEST(Metadata, RefusesALaterVersion) {
  EXPECT_THAT([] { ParseMetadata(R"({"format-version": 4})"); }, test::FailsWith("format version 4"));
}

}  // namespace
}  // namespace meltrun::iceberg
