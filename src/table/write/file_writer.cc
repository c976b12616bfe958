#include "table/write/file_writer.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/random.h"
#include "iceberg/arrow_types.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

// Folder names are for people: readers take partition values from manifests.
std::string SafeInPath(std::string_view text) {
  std::string safe(text.substr(0, 64));
  std::ranges::replace_if(safe, [](char c) { return !absl::ascii_isalnum(c) && c != '-' && c != '.'; }, '_');
  return safe;
}

// Columns of the unknown type are never stored.
Type Storable(Type type) {
  if (type.id == TypeId::kStruct)
    std::erase_if(type.fields, [](const Field& field) { return field.type.id == TypeId::kUnknown; });
  for (Field& field : type.fields) field.type = Storable(field.type);
  return type;
}

parquet::WriteOptions ParquetOptions(const Environment& environment, const TableMetadata& table, Content content,
                                     int64_t target_bytes) {
  const auto property = [&](std::string_view name) {
    const std::string for_deletes = fmt::format("write.delete.parquet.{}", name);
    return content != Content::kData && table.properties.contains(for_deletes) ? for_deletes
                                                                               : fmt::format("write.parquet.{}", name);
  };
  parquet::WriteOptions options{.codec = table.Property(property("compression-codec"), "zstd"),
                                // Whatever reads version 3 is new enough for it.
                                .delta_encoding = table.format_version >= 3};
  if (table.properties.contains(property("compression-level"))) {
    options.level = static_cast<int>(table.IntegerProperty(property("compression-level"), 0));
  }
  // Files are cut between row groups, and every thread may hold one.
  options.row_group_bytes = std::min({table.IntegerProperty(property("row-group-size-bytes"), options.row_group_bytes),
                                      target_bytes / 2, environment.memory_bytes / 8 / environment.pool.size()});
  return options;
}

template <class Float>
int64_t NansIn(const arrow::Array& column) {
  const auto* values = column.data()->GetValues<Float>(1);
  int64_t count = 0;
  for (int64_t row = 0; row < column.length(); ++row) count += std::isnan(values[row]) && column.IsValid(row) ? 1 : 0;
  return count;
}

ColumnMetrics FileMetrics(const parquet::Footer& footer, const Field& field) {
  ColumnMetrics total{.bytes = 0, .values = 0, .nulls = 0};
  for (size_t group = 0; group < footer.row_groups().size(); ++group) {
    const auto chunk = footer.Statistics(group, field.id).value_or(parquet::ChunkStatistics());
    const auto canonical = [&](const std::string& bound) { return ToBytes(field.type, FromBytes(field.type, bound)); };
    total = Merge(field.type, total,
                  {chunk.compressed_bytes, chunk.values, chunk.nulls, std::nullopt, chunk.min.transform(canonical),
                   chunk.max.transform(canonical)});
  }
  return total;
}

}  // namespace

std::string NewFileLocation(const TableMetadata& table, const std::optional<Partition>& partition,
                            std::string_view suffix) {
  std::string location = table.DataFolder();
  if (partition) {
    for (const auto& [name, value] : table.Describe(*partition))
      location += fmt::format("/{}={}", SafeInPath(name), SafeInPath(value));
  }
  return fmt::format("{}/{}{}", location, RandomUuid(), suffix);
}

FileWriter::FileWriter(const Environment& environment, const TableMetadata& table, Options options)
    : store_(environment.store),
      table_(table),
      options_(std::move(options)),
      stored_(Storable(options_.row)),
      to_stored_(options_.row, stored_, Projection::Match::kById),
      metrics_modes_(MetricsModes(table)) {
  if (options_.target_bytes == 0)
    options_.target_bytes = table.IntegerProperty("write.target-file-size-bytes", 512 * kMiB);
  parquet_options_ = ParquetOptions(environment, table, options_.prototype.content, options_.target_bytes);
}

void FileWriter::Write(const BatchPtr& batch) {
  if (batch->num_rows() == 0) return;
  const BatchPtr stored = to_stored_(*batch);
  const int64_t slices = 1 + BytesOf(*stored) / std::max<int64_t>(kKiB, parquet_options_.row_group_bytes / 2);
  const int64_t slice_rows = 1 + stored->num_rows() / slices;
  for (int64_t row = 0; row < stored->num_rows(); row += slice_rows) {
    if (!parquet_) OpenFile();
    const BatchPtr slice = stored->Slice(row, slice_rows);
    CountNans(*slice);
    parquet_->Write(slice);
    if (parquet_->bytes_written() >= options_.target_bytes) CloseFile();
  }
}

std::vector<DataFile> FileWriter::Finish() {
  if (parquet_) CloseFile();
  return std::move(files_);
}

void FileWriter::OpenFile() {
  DataFile& file = files_.emplace_back(options_.prototype);
  file.path = NewFileLocation(table_, file.partition, file.content == Content::kData ? ".parquet" : "-deletes.parquet");
  output_ = store_.Create(file.path);
  parquet_ = std::make_unique<parquet::Writer>(ToArrow(stored_), parquet_options_,
                                               [this](std::string_view bytes) { output_->Write(bytes); });
  nan_counts_.clear();
}

void FileWriter::CountNans(const arrow::RecordBatch& batch) {
  for (const FieldPath& path : AllPaths(stored_)) {
    if (path.field->type.id == TypeId::kFloat) nan_counts_[path.field->id] += NansIn<float>(*ColumnAt(batch, path));
    if (path.field->type.id == TypeId::kDouble) nan_counts_[path.field->id] += NansIn<double>(*ColumnAt(batch, path));
  }
}

void FileWriter::CloseFile() {
  const parquet::Footer footer = parquet_->Close();
  output_->Close();
  DataFile& file = files_.back();
  file.record_count = footer.rows();
  file.size_bytes = parquet_->bytes_written();
  for (const parquet::RowGroup& group : footer.row_groups()) file.split_offsets.push_back(group.offset);
  for (const FieldPath& path : AllPaths(stored_)) {
    const Field& field = *path.field;
    if (field.type.is_nested()) continue;
    ColumnMetrics metrics = FileMetrics(footer, field);
    if (field.type.is_floating()) metrics.nans = nan_counts_[field.id];
    // Reserved columns have no mode and keep whole bounds, by which readers match position deletes to their file.
    file.metrics[field.id] = metrics_modes_[field.id].Apply(field.type, std::move(metrics));
  }
  parquet_.reset();
}

}  // namespace meltrun::table
