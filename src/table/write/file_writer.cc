#include "table/write/file_writer.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/random.h"
#include "base/units.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

// Folder names are for people: readers take partition values from manifests.
std::string SafeInPath(std::string_view text) {
  std::string safe(text.substr(0, 64));
  std::ranges::replace_if(safe, [](char c) { return !absl::ascii_isalnum(c) && c != '-' && c != '.'; }, '_');
  return safe.empty() ? "_" : safe;  // Some stores refuse a partition folder without a value.
}

// Columns of the unknown type are never stored.
Type Storable(Type type) {
  if (type.id == TypeId::kStruct)
    std::erase_if(type.fields, [](const Field& field) { return field.type.id == TypeId::kUnknown; });
  for (Field& field : type.fields) field.type = Storable(field.type);
  return type;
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
      metrics_modes_(MetricsModes(table, options_.sorted_ids)) {
  if (options_.target_bytes == 0)
    options_.target_bytes = table.IntegerProperty("write.target-file-size-bytes", 512 * kMiB);
  // Files are cut between row groups, and every thread may hold one.
  format_ = FileFormat::Of(table, options_.prototype.content,
                           std::min({options_.target_bytes / 2, environment.memory_bytes / 8 / environment.pool.size(),
                                     options_.buffer_bytes_max}),
                           &environment.pool);
  if (format_.takes_compact) to_stored_.KeepCompact();
}

void FileWriter::Write(const BatchPtr& batch) {
  if (batch->num_rows() == 0) return;
  const BatchPtr stored = to_stored_(*batch);
  const int64_t slices = 1 + BytesOf(*stored) / std::max<int64_t>(kKiB, format_.buffer_bytes / 2);
  const int64_t slice_rows = 1 + stored->num_rows() / slices;
  for (int64_t row = 0; row < stored->num_rows(); row += slice_rows) {
    if (!encoder_) OpenFile();
    const BatchPtr slice = SliceOf(stored, row, slice_rows);
    encoder_->Write(slice);
    files_.back().record_count += slice->num_rows();
    if (files_.back().size_bytes >= options_.target_bytes) EndFile();
  }
}

std::vector<DataFile> FileWriter::Finish() {
  EndFile();
  return std::move(files_);
}

void FileWriter::OpenFile() {
  DataFile& file = files_.emplace_back(options_.prototype);
  file.format = format_.name;
  file.path = NewFileLocation(
      table_, file.partition,
      options_.mark + (file.content == Content::kData ? "." : "-deletes.") + absl::AsciiStrToLower(file.format));
  output_ = store_.Create(file.path);
  encoder_ = format_.open(stored_, [this](std::string_view bytes) {
    output_->Write(bytes);
    files_.back().size_bytes += std::ssize(bytes);
    bytes_written_ += std::ssize(bytes);
  });
}

void FileWriter::EndFile() {
  if (!encoder_) return;
  DataFile& file = files_.back();
  encoder_->Close(file);
  encoder_.reset();
  output_->Close();
  // Reserved columns have no mode and keep whole bounds, by which readers match position deletes to their file.
  iceberg::FileMetrics::ById columns = file.metrics.Unpacked();
  for (auto&& [id, metrics] : columns) metrics = metrics_modes_[id].Apply(PathOf(stored_, id).field->type, metrics);
  file.metrics = iceberg::FileMetrics(columns);
}

}  // namespace meltrun::table
