#include "iceberg/manifest.h"

#include <absl/strings/ascii.h>

#include <array>

#include "base/units.h"
#include "iceberg/records.h"

namespace meltrun::iceberg {
namespace {

// The field ids of the specification.
enum : int {
  kStatus = 0,
  kSnapshotId = 1,
  kDataFile = 2,
  kSequenceNumber = 3,
  kFileSequenceNumber = 4,
  kFilePath = 100,
  kFileFormat = 101,
  kPartition = 102,
  kRecordCount = 103,
  kFileSize = 104,
  kKeyMetadata = 131,
  kSplitOffsets = 132,
  kContent = 134,
  kEqualityIds = 135,
  kSortOrderId = 140,
  kFirstRowId = 142,
  kReferencedDataFile = 143,
  kContentOffset = 144,
  kContentSize = 145,
};

// One member of ColumnMetrics, which a manifest stores as a map from field id.
template <class T>
struct MetricMap {
  int id;
  const char* name;
  int key_id;  // The value's id follows it.
  std::optional<T> ColumnMetrics::* member;
};

constexpr std::array<MetricMap<int64_t>, 4> kCountMaps = {{
    {108, "column_sizes", 117, &ColumnMetrics::bytes},
    {109, "value_counts", 119, &ColumnMetrics::values},
    {110, "null_value_counts", 121, &ColumnMetrics::nulls},
    {137, "nan_value_counts", 138, &ColumnMetrics::nans},
}};
constexpr std::array<MetricMap<std::string>, 2> kBoundMaps = {{
    {125, "lower_bounds", 126, &ColumnMetrics::lower},
    {128, "upper_bounds", 129, &ColumnMetrics::upper},
}};

Type EntryType(Type partition, int format_version) {
  using enum TypeId;
  std::vector<Field> file = {
      {kContent, "content", {kInt}, true},           {kFilePath, "file_path", {kString}, true},
      {kFileFormat, "file_format", {kString}, true}, {kPartition, "partition", std::move(partition), true},
      {kRecordCount, "record_count", {kLong}, true}, {kFileSize, "file_size_in_bytes", {kLong}, true},
  };
  const auto add_map = [&](const auto& map, TypeId value) {
    file.push_back({map.id, map.name, Type::Map({map.key_id, "", {kInt}}, {map.key_id + 1, "", {value}, true})});
  };
  for (const auto& map : kCountMaps) add_map(map, kLong);
  for (const auto& map : kBoundMaps) add_map(map, kBinary);
  file.push_back({kKeyMetadata, "key_metadata", {kBinary}});
  file.push_back({kSplitOffsets, "split_offsets", Type::List({kSplitOffsets + 1, "", {kLong}, true})});
  file.push_back({kEqualityIds, "equality_ids", Type::List({kEqualityIds + 1, "", {kInt}, true})});
  file.push_back({kSortOrderId, "sort_order_id", {kInt}});
  file.push_back({kReferencedDataFile, "referenced_data_file", {kString}});
  if (format_version >= 3) {
    file.push_back({kFirstRowId, "first_row_id", {kLong}});
    file.push_back({kContentOffset, "content_offset", {kLong}});
    file.push_back({kContentSize, "content_size_in_bytes", {kLong}});
  }
  return Type::Struct({{kStatus, "status", {kInt}, true},
                       {kSnapshotId, "snapshot_id", {kLong}},
                       {kSequenceNumber, "sequence_number", {kLong}},
                       {kFileSequenceNumber, "file_sequence_number", {kLong}},
                       {kDataFile, "data_file", Type::Struct(std::move(file)), true}});
}

template <class T>
void ReadMetric(const RecordView& record, const MetricMap<T>& map, FileMetrics::ById& columns) {
  record.ForEachItem(map.id, [&](const RecordView& pair) {
    if (const auto id = pair.FindAt<int64_t>(0)) columns[static_cast<int>(*id)].*map.member = pair.FindAt<T>(1);
  });
}

FileMetrics ReadMetrics(const RecordView& record) {
  FileMetrics::Maps maps;
  size_t usual = 0;
  const auto take = [&](int id, avro::Node::Kind values) {
    if (const auto map = record.EncodedMap(id, values)) maps.at(usual++) = *map;
  };
  for (const auto& map : kCountMaps) take(map.id, avro::Node::Kind::kLong);
  for (const auto& map : kBoundMaps) take(map.id, avro::Node::Kind::kBytes);
  if (usual == maps.size()) return FileMetrics::FromMaps(maps);
  FileMetrics::ById columns;
  for (const auto& map : kCountMaps) ReadMetric(record, map, columns);
  for (const auto& map : kBoundMaps) ReadMetric(record, map, columns);
  return FileMetrics(columns);
}

template <class T>
void WriteMetric(RecordBuilder& record, const MetricMap<T>& map, const FileMetrics::ById& columns) {
  auto& builder = As<arrow::MapBuilder>(record.Column(map.id));
  Check(builder.Append());
  for (const auto& [field_id, metrics] : columns) {
    if (const std::optional<T>& value = metrics.*map.member) {
      AppendInteger(TypeId::kInt, field_id, *builder.key_builder());
      AppendLiteral(record.TypeOf(map.id).fields[1].type, *value, *builder.item_builder());
    }
  }
}

std::vector<int64_t> ReadIntegers(const RecordView& record, int field_id) {
  std::vector<int64_t> values;
  record.ForEachItem(field_id, [&](const RecordView& item) { values.push_back(item.FindAt<int64_t>(0).value_or(-1)); });
  return values;
}

void WriteIntegers(RecordBuilder& record, int field_id, const std::vector<int64_t>& values) {
  auto& list = As<arrow::ListBuilder>(record.Column(field_id));
  Check(list.Append(!values.empty()));
  for (const int64_t value : values)
    AppendLiteral(record.TypeOf(field_id).fields[0].type, value, *list.value_builder());
}

template <class Enum>
Enum ZeroToTwo(int64_t code, const std::string& what) {
  if (code < 0 || code > 2) throw Error("an entry has the unknown " + what + " " + std::to_string(code));
  return static_cast<Enum>(code);
}

DataFile ReadFile(const RecordView& record, int spec_id, const Type& partition) {
  DataFile file{
      .content = ZeroToTwo<Content>(record.Find<int64_t>(kContent).value_or(0), "content"),
      .path = record.Get<std::string>(kFilePath),
      .format = absl::AsciiStrToUpper(record.Get<std::string>(kFileFormat)),
      .partition = {spec_id},
      .record_count = record.Get<int64_t>(kRecordCount),
      .size_bytes = record.Get<int64_t>(kFileSize),
      .metrics = ReadMetrics(record),
      .key_metadata = record.Find<std::string>(kKeyMetadata),
      .split_offsets = ReadIntegers(record, kSplitOffsets),
      .equality_ids = ReadIntegers(record, kEqualityIds),
      .sort_order_id = record.Find<int64_t>(kSortOrderId),
      .referenced_data_file = record.Find<std::string>(kReferencedDataFile),
      .content_offset = record.Find<int64_t>(kContentOffset),
      .content_size = record.Find<int64_t>(kContentSize),
      .first_row_id = record.Find<int64_t>(kFirstRowId),
  };
  for (const Field& field : partition.fields) {
    file.partition.values.push_back(record.Struct(kPartition).ValueAs(field.type, field.id));
  }
  return file;
}

void WriteFile(RecordBuilder record, const DataFile& file) {
  record.Put(kContent, static_cast<int64_t>(file.content));
  record.Put(kFilePath, file.path);
  record.Put(kFileFormat, file.format);
  RecordBuilder partition = record.Struct(kPartition);
  for (size_t i = 0; const Field& field : record.TypeOf(kPartition).fields) {
    partition.Put(field.id, file.partition.values[i++]);
  }
  record.Put(kRecordCount, file.record_count);
  record.Put(kFileSize, file.size_bytes);
  const FileMetrics::ById columns = file.metrics.Unpacked();
  for (const auto& map : kCountMaps) WriteMetric(record, map, columns);
  for (const auto& map : kBoundMaps) WriteMetric(record, map, columns);
  record.Put(kKeyMetadata, file.key_metadata);
  WriteIntegers(record, kSplitOffsets, file.split_offsets);
  WriteIntegers(record, kEqualityIds, file.equality_ids);
  record.Put(kSortOrderId, file.sort_order_id);
  record.Put(kReferencedDataFile, file.referenced_data_file);
  record.Put(kFirstRowId, file.first_row_id);
  record.Put(kContentOffset, file.content_offset);
  record.Put(kContentSize, file.content_size);
}

PartitionSummary Summarize(const std::vector<ManifestEntry>& entries, size_t field, const Type& type) {
  PartitionSummary summary{.contains_nan = false};
  std::vector<Partition> values;  // For its order, which tells -0.0 from 0.0.
  for (const ManifestEntry& entry : entries) {
    const Literal& value = entry.file->partition.values[field];
    if (IsNull(value)) {
      summary.contains_null = true;
    } else if (IsNan(value)) {
      summary.contains_nan = true;
    } else {
      values.push_back({.values = {value}});
    }
  }
  if (!values.empty()) {
    summary.lower = ToBytes(type, std::ranges::min_element(values)->values[0]);
    summary.upper = ToBytes(type, std::ranges::max_element(values)->values[0]);
  }
  return summary;
}

Manifest Describe(const std::vector<ManifestEntry>& entries, const Snapshot& snapshot, const Type& partition) {
  Manifest manifest{.spec_id = entries[0].file->partition.spec_id,
                    .holds_deletes = entries[0].file->content != Content::kData,
                    .sequence_number = snapshot.sequence_number,
                    .min_sequence_number = snapshot.sequence_number,
                    .snapshot_id = snapshot.id};
  manifest.added = manifest.existing = manifest.deleted = {0, 0};
  for (const auto& [status, file] : entries) {
    Manifest::Count& count = status == EntryStatus::kAdded      ? manifest.added
                             : status == EntryStatus::kExisting ? manifest.existing
                                                                : manifest.deleted;
    count = {count.files.value_or(0) + 1, count.rows.value_or(0) + file->record_count};
    if (status == EntryStatus::kDeleted) continue;
    manifest.min_sequence_number = std::min(manifest.min_sequence_number, file->sequence_number);
  }
  for (size_t i = 0; i < partition.fields.size(); ++i) {
    manifest.partitions.push_back(Summarize(entries, i, partition.fields[i].type));
  }
  return manifest;
}

}  // namespace

std::vector<ManifestEntry> ReadManifest(BufferPtr file, const Manifest& manifest, const TableMetadata& table) {
  avro::ContainerReader avro(std::move(file));
  const auto header = avro.metadata().find("partition-spec-id");
  const int spec_id =
      manifest.spec_id.value_or(header == avro.metadata().end() ? 0 : static_cast<int>(ParseInteger(header->second)));
  const Type partition = table.PartitionType(spec_id);

  std::vector<ManifestEntry> entries;
  std::optional<int64_t> next_row_id = manifest.first_row_id;
  ForEachRecord(avro, [&](const RecordView& record) {
    const auto status = ZeroToTwo<EntryStatus>(record.Get<int64_t>(kStatus), "status");
    DataFile data = ReadFile(record.Struct(kDataFile), spec_id, partition);
    data.snapshot_id = record.Find<int64_t>(kSnapshotId).value_or(manifest.snapshot_id);
    data.sequence_number = record.Find<int64_t>(kSequenceNumber).value_or(manifest.sequence_number);
    data.file_sequence_number = record.Find<int64_t>(kFileSequenceNumber).value_or(manifest.sequence_number);
    if (next_row_id && !data.first_row_id && status != EntryStatus::kDeleted) {
      data.first_row_id = next_row_id;
      *next_row_id += data.record_count;
    }
    entries.push_back({status, std::make_shared<const DataFile>(std::move(data))});
  });
  return entries;
}

EncodedManifest WriteManifest(const std::vector<ManifestEntry>& entries, const Snapshot& snapshot,
                              const TableMetadata& table) {
  const int spec_id = entries.at(0).file->partition.spec_id;
  const Type partition = table.PartitionType(spec_id);
  const Type type = EntryType(partition, table.format_version);
  const auto builder = NewRecords(type);
  for (const auto& [status, file] : entries) {
    const auto unless_inherited = [&](int64_t number) {
      return status == EntryStatus::kAdded && number == snapshot.sequence_number ? Literal() : Literal(number);
    };
    RecordBuilder record(type, *builder);
    record.Put(kStatus, static_cast<int64_t>(status));
    record.Put(kSnapshotId, status == EntryStatus::kExisting ? file->snapshot_id : snapshot.id);
    record.Put(kSequenceNumber, unless_inherited(file->sequence_number));
    record.Put(kFileSequenceNumber, unless_inherited(file->file_sequence_number));
    WriteFile(record.Struct(kDataFile), *file);
  }

  EncodedManifest encoded{.manifest = Describe(entries, snapshot, partition)};
  encoded.bytes = WriteRecords(type, *builder, "manifest_entry",
                               {{"schema", ToJson(table.schema()).dump()},
                                {"schema-id", std::to_string(table.current_schema_id)},
                                {"partition-spec", ToJson(table.SpecById(spec_id).fields).dump()},
                                {"partition-spec-id", std::to_string(spec_id)},
                                {"format-version", std::to_string(table.format_version)},
                                {"content", encoded.manifest.holds_deletes ? "deletes" : "data"}});
  encoded.manifest.length = std::ssize(encoded.bytes);
  return encoded;
}

}  // namespace meltrun::iceberg
