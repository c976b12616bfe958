#include "iceberg/arrow_types.h"
#include "iceberg/manifest.h"
#include "iceberg/records.h"

namespace meltrun::iceberg {
namespace {

// The field ids of the specification.
enum : int {
  kPath = 500,
  kLength = 501,
  kSpecId = 502,
  kManifestSnapshotId = 503,
  kAddedFiles = 504,
  kExistingFiles = 505,
  kDeletedFiles = 506,
  kPartitions = 507,
  kSummary = 508,
  kContainsNull = 509,
  kLowerBound = 510,
  kUpperBound = 511,
  kAddedRows = 512,
  kExistingRows = 513,
  kDeletedRows = 514,
  kManifestSequenceNumber = 515,
  kMinSequenceNumber = 516,
  kManifestContent = 517,
  kContainsNan = 518,
  kManifestKeyMetadata = 519,
  kManifestFirstRowId = 520,
};

Type ListType(int format_version) {
  using enum TypeId;
  const Type summary = Type::Struct({{kContainsNull, "contains_null", {kBoolean}, true},
                                     {kContainsNan, "contains_nan", {kBoolean}},
                                     {kLowerBound, "lower_bound", {kBinary}},
                                     {kUpperBound, "upper_bound", {kBinary}}});
  Type type = Type::Struct({
      {kPath, "manifest_path", {kString}, true},
      {kLength, "manifest_length", {kLong}, true},
      {kSpecId, "partition_spec_id", {kInt}, true},
      {kManifestContent, "content", {kInt}, true},
      {kManifestSequenceNumber, "sequence_number", {kLong}, true},
      {kMinSequenceNumber, "min_sequence_number", {kLong}, true},
      {kManifestSnapshotId, "added_snapshot_id", {kLong}, true},
      {kAddedFiles, "added_files_count", {kInt}, true},
      {kExistingFiles, "existing_files_count", {kInt}, true},
      {kDeletedFiles, "deleted_files_count", {kInt}, true},
      {kAddedRows, "added_rows_count", {kLong}, true},
      {kExistingRows, "existing_rows_count", {kLong}, true},
      {kDeletedRows, "deleted_rows_count", {kLong}, true},
      {kPartitions, "partitions", Type::List({kSummary, "", summary, true})},
      {kManifestKeyMetadata, "key_metadata", {kBinary}},
  });
  if (format_version >= 3) type.fields.push_back({kManifestFirstRowId, "first_row_id", {kLong}});
  return type;
}

bool FallsShort(const std::vector<Manifest>& manifests, const Properties& summary) {
  int64_t files = 0;
  for (const Manifest& manifest : manifests) {
    if (!manifest.added.files || !manifest.existing.files) return false;
    files += *manifest.added.files + *manifest.existing.files;
  }
  const auto count = [&](const char* name) { return IntegerProperty(summary, name, 0); };
  return files < std::max(count("total-data-files") + count("total-delete-files"), count("added-data-files"));
}

Manifest ReadEntry(const RecordView& record) {
  Manifest manifest{
      .path = record.Get<std::string>(kPath),
      .length = record.Get<int64_t>(kLength),
      .spec_id = static_cast<int>(record.Get<int64_t>(kSpecId)),
      .holds_deletes = record.Find<int64_t>(kManifestContent).value_or(0) != 0,
      .sequence_number = record.Find<int64_t>(kManifestSequenceNumber).value_or(0),
      .min_sequence_number = record.Find<int64_t>(kMinSequenceNumber).value_or(0),
      .snapshot_id = record.Find<int64_t>(kManifestSnapshotId).value_or(0),
      .added = {record.Find<int64_t>(kAddedFiles), record.Find<int64_t>(kAddedRows)},
      .existing = {record.Find<int64_t>(kExistingFiles), record.Find<int64_t>(kExistingRows)},
      .deleted = {record.Find<int64_t>(kDeletedFiles), record.Find<int64_t>(kDeletedRows)},
      .key_metadata = record.Find<std::string>(kManifestKeyMetadata),
      .first_row_id = record.Find<int64_t>(kManifestFirstRowId),
  };
  record.ForEachItem(kPartitions, [&](const RecordView& summary) {
    manifest.partitions.push_back({summary.Get<bool>(kContainsNull), summary.Find<bool>(kContainsNan),
                                   summary.Find<std::string>(kLowerBound), summary.Find<std::string>(kUpperBound)});
  });
  return manifest;
}

void WriteEntry(RecordBuilder record, const Manifest& manifest) {
  record.Put(kPath, manifest.path);
  record.Put(kLength, manifest.length);
  record.Put(kSpecId, std::optional<int64_t>(manifest.spec_id));
  record.Put(kManifestContent, int64_t{manifest.holds_deletes ? 1 : 0});
  record.Put(kManifestSequenceNumber, manifest.sequence_number);
  record.Put(kMinSequenceNumber, manifest.min_sequence_number);
  record.Put(kManifestSnapshotId, manifest.snapshot_id);
  record.Put(kAddedFiles, manifest.added.files);
  record.Put(kExistingFiles, manifest.existing.files);
  record.Put(kDeletedFiles, manifest.deleted.files);
  record.Put(kAddedRows, manifest.added.rows);
  record.Put(kExistingRows, manifest.existing.rows);
  record.Put(kDeletedRows, manifest.deleted.rows);
  record.Put(kManifestKeyMetadata, manifest.key_metadata);
  record.Put(kManifestFirstRowId, manifest.first_row_id);
  auto& summaries = As<arrow::ListBuilder>(record.Column(kPartitions));
  Check(summaries.Append());
  for (const PartitionSummary& partition : manifest.partitions) {
    RecordBuilder summary(record.TypeOf(kPartitions).fields[0].type, *summaries.value_builder());
    summary.Put(kContainsNull, partition.contains_null);
    summary.Put(kContainsNan, partition.contains_nan);
    summary.Put(kLowerBound, partition.lower);
    summary.Put(kUpperBound, partition.upper);
  }
}

}  // namespace

std::vector<Manifest> ReadManifestList(BufferPtr file, const Properties& summary) {
  avro::ContainerReader avro(std::move(file));
  std::vector<Manifest> manifests;
  ForEachRecord(avro, [&](const RecordView& record) { manifests.push_back(ReadEntry(record)); });
  // Some writers let their totals drift, so those alone prove nothing.
  if (avro.may_be_cut() && FallsShort(manifests, summary)) throw Error("the manifest list is cut off");
  return manifests;
}

std::string WriteManifestList(const std::vector<Manifest>& manifests, const Snapshot& snapshot, int format_version,
                              avro::Metadata header) {
  const Type type = ListType(format_version);
  const auto builder = NewRecords(type);
  for (const Manifest& manifest : manifests) WriteEntry({type, *builder}, manifest);
  header.insert({{"snapshot-id", std::to_string(snapshot.id)},
                 {"parent-snapshot-id", snapshot.parent_id ? std::to_string(*snapshot.parent_id) : "null"},
                 {"sequence-number", std::to_string(snapshot.sequence_number)},
                 {"format-version", std::to_string(format_version)}});
  if (snapshot.first_row_id) header["first-row-id"] = std::to_string(*snapshot.first_row_id);
  return WriteRecords(type, *builder, "manifest_file", header);
}

}  // namespace meltrun::iceberg
