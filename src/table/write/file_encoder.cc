#include "table/write/file_encoder.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "avro/container.h"
#include "base/error.h"
#include "iceberg/arrow_types.h"
#include "iceberg/metrics.h"
#include "iceberg/variant_columns.h"
#include "parquet/writer.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

class ParquetEncoder final : public FileEncoder {
 public:
  ParquetEncoder(Type row, const parquet::WriteOptions& options, FileFormat::Sink sink)
      : row_(std::move(row)), writer_(split_.schema(), options, std::move(sink)) {}

  void Write(const BatchPtr& batch) override {
    for (const FieldPath& path : paths_) {
      if (path.field->type.is_floating()) nans_[path.field->id] += CountNans(*ColumnAt(*batch, path));
    }
    writer_.Write(split_(batch));
  }

  void Close(DataFile& file) override {
    const parquet::Footer footer = writer_.Close();
    for (const parquet::RowGroup& group : footer.row_groups()) file.split_offsets.push_back(group.offset);
    FileMetrics::ById columns;
    for (const FieldPath& path : paths_) {
      const Field& field = *path.field;
      if (const auto leaf = footer.LeafAt(path.indexes)) columns[field.id] = MetricsOf(footer, *leaf, field.type);
      if (field.type.is_floating()) columns[field.id].nans = nans_[field.id];
    }
    file.metrics = FileMetrics(columns);
  }

 private:
  static ColumnMetrics MetricsOf(const parquet::Footer& footer, int leaf, const Type& type) {
    ColumnMetrics total{.bytes = 0, .values = 0, .nulls = 0};
    const auto canonical = [&](const std::string& bound) { return ToBytes(type, FromBytes(type, bound)); };
    for (int group = 0; group < std::ssize(footer.row_groups()); ++group) {
      const parquet::Statistics chunk = footer.ChunkStatistics(group, leaf);
      total = Merge(type, total,
                    {footer.ChunkExtent(group, leaf).length, chunk.values, chunk.nulls, std::nullopt,
                     chunk.min.transform(canonical), chunk.max.transform(canonical)});
    }
    return total;
  }

  Type row_;
  std::vector<FieldPath> paths_ = PrimitivePaths(row_);
  std::map<int, int64_t> nans_;
  VariantSplitter split_{*ToArrow(row_)};
  parquet::Writer writer_;
};

// Avro keeps no statistics, so they are taken here for the manifest.
class AvroEncoder final : public FileEncoder {
 public:
  AvroEncoder(Type row, const avro::ContainerOptions& options, FileFormat::Sink sink)
      : row_(std::move(row)), writer_(*split_.schema(), options, std::move(sink)) {}

  void Write(const BatchPtr& batch) override {
    for (const FieldPath& path : paths_) {
      const ColumnMetrics own = Measure(path.field->type, *ColumnAt(*batch, path));
      const auto [total, is_first] = metrics_.emplace(path.field->id, own);
      if (!is_first) total->second = Merge(path.field->type, total->second, own);
    }
    writer_.Write(*split_(batch));
  }

  void Close(DataFile& file) override {
    writer_.Close();
    file.metrics = FileMetrics(metrics_);
  }

 private:
  Type row_;
  std::vector<FieldPath> paths_ = PrimitivePaths(row_);
  FileMetrics::ById metrics_;
  VariantSplitter split_{*ToArrow(row_)};
  avro::ContainerWriter writer_;
};

// The `write.` properties by the rest of their names. For delete files, those under `write.delete.` come first.
class WriteProperties {
 public:
  WriteProperties(const TableMetadata& table, Content content)
      : table_(table), for_deletes_(content != Content::kData) {}

  std::string NameOf(const std::string& rest) const {
    return (for_deletes_ && table_.properties.contains("write.delete." + rest) ? "write.delete." : "write.") + rest;
  }
  std::string Text(const std::string& rest, std::string_view fallback) const {
    return table_.Property(NameOf(rest), fallback);
  }
  int64_t Positive(const std::string& rest, int64_t fallback) const {
    return IntegerProperty(table_.properties, NameOf(rest), fallback, 1);
  }
  std::optional<int> Level(const std::string& format) const {
    const std::string name = NameOf(format + ".compression-level");
    return table_.properties.contains(name) ? std::optional<int>(table_.IntegerProperty(name, 0)) : std::nullopt;
  }

 private:
  const TableMetadata& table_;
  bool for_deletes_;
};

// Names that are not those of suitable columns are skipped, as a column may have been dropped or be yet to come.
std::map<std::string, parquet::WriteOptions::BloomFilter> BloomFiltersOf(const TableMetadata& table) {
  std::map<std::string, parquet::WriteOptions::BloomFilter> filters;
  const int64_t bytes_max = IntegerProperty(table.properties, "write.parquet.bloom-filter-max-bytes", kMiB, 1);
  for (const auto& [property, value] : table.properties) {
    const size_t start = property.find(".column.");
    if (!property.starts_with("write.parquet.bloom-filter-") || start == std::string::npos) continue;
    const std::string column = property.substr(start + std::string_view(".column.").size());
    const auto name = [&](const char* kind) {
      return fmt::format("write.parquet.bloom-filter-{}.column.{}", kind, column);
    };
    const parquet::WriteOptions::BloomFilter filter{NumberProperty(table.properties, name("fpp"), 0.01, 1),
                                                    IntegerProperty(table.properties, name("ndv"), INT64_MAX, 1),
                                                    bytes_max};
    if (filter.false_share == 0 || filter.false_share == 1)
      throw Error(fmt::format("the table property {} must be above 0 and below 1", name("fpp")));
    if (!table.BooleanProperty(name("enabled"), false)) continue;
    for (const FieldPath& path :
         table.schemas.empty() ? std::vector<FieldPath>() : PrimitivePaths(table.schema().row)) {
      if (path.name == column && path.field->type.id != TypeId::kBoolean) filters[path.name] = filter;
    }
  }
  return filters;
}

template <class Encoder>
auto Opener(const auto& options) {
  return [options](const Type& row, FileFormat::Sink sink) {
    return std::make_unique<Encoder>(row, options, std::move(sink));
  };
}

}  // namespace

FileFormat FileFormat::Of(const TableMetadata& table, Content content, int64_t buffer_bytes_max, ThreadPool* pool) {
  const WriteProperties properties(table, content);
  const std::string name = absl::AsciiStrToUpper(properties.Text("format.default", "parquet"));
  if (name == "AVRO") {
    const avro::ContainerOptions options{avro::CodecNamed(properties.Text("avro.compression-codec", "gzip")),
                                         properties.Level("avro")};
    return {name, std::min(buffer_bytes_max, 8 * kMiB), Opener<AvroEncoder>(options)};
  }
  if (name != "PARQUET") {
    throw Error(fmt::format("{} files are not supported", name),
                fmt::format("Set {} to parquet or avro.", properties.NameOf("format.default")));
  }
  parquet::WriteOptions options{.codec = properties.Text("parquet.compression-codec", "zstd"),
                                .level = properties.Level("parquet"),
                                // Whatever reads version 3 is new enough for it.
                                .delta_encoding = table.format_version >= 3,
                                .pool = pool};
  parquet::RequireCodec(options.codec);
  options.row_group_bytes =
      std::min(properties.Positive("parquet.row-group-size-bytes", options.row_group_bytes), buffer_bytes_max);
  options.page_bytes = properties.Positive("parquet.page-size-bytes", options.page_bytes);
  options.dictionary_bytes = properties.Positive("parquet.dict-size-bytes", options.dictionary_bytes);
  options.page_rows = properties.Positive("parquet.page-row-limit", options.page_rows);
  if (content == Content::kData) options.bloom_filters = BloomFiltersOf(table);
  return {name, options.row_group_bytes, Opener<ParquetEncoder>(options), true};
}

}  // namespace meltrun::table
