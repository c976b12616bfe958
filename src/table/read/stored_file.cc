#include "table/read/stored_file.h"

#include <fmt/format.h>

#include "avro/container.h"
#include "base/error.h"
#include "base/units.h"

namespace meltrun::table {
namespace {

constexpr int64_t kBatchRows = 16'384;

class ParquetFile final : public StoredFile {
 public:
  ParquetFile(storage::ObjectStore& store, const std::string& path, const storage::Tail& tail)
      : reader_(tail.bytes, tail.file_size,
                [&store, path](int64_t offset, int64_t length) { return store.ReadRange(path, offset, length); }) {}

  SchemaPtr schema() const override { return reader_.schema(); }
  const std::vector<parquet::RowGroup>& row_groups() const override { return reader_.footer().row_groups(); }
  std::optional<parquet::ChunkStatistics> Statistics(size_t row_group, int field_id) const override {
    return reader_.footer().Statistics(row_group, field_id);
  }

  parquet::BatchStream Read(size_t row_group, const std::vector<int>& columns,
                            const std::vector<int>& as_dictionaries) const override {
    if (!columns.empty()) return reader_.Read(row_group, columns, as_dictionaries);
    return [left = row_groups()[row_group].rows]() mutable -> BatchPtr {
      const int64_t rows = std::min(left, kBatchRows);
      left -= rows;
      return rows <= 0 ? nullptr
                       : arrow::RecordBatch::Make(arrow::schema(arrow::FieldVector()), rows, arrow::ArrayVector());
    };
  }

 private:
  parquet::Reader reader_;
};

class AvroFile final : public StoredFile {
 public:
  // A file that is cut between two blocks looks whole, so one that is shorter than recorded must have its rows.
  AvroFile(const BufferPtr& bytes, const iceberg::DataFile& file)
      : start_(bytes), rows_required_(bytes->size() < file.size_bytes ? file.record_count : 0) {}

  SchemaPtr schema() const override { return start_.schema(); }
  const std::vector<parquet::RowGroup>& row_groups() const override { return whole_; }
  std::optional<parquet::ChunkStatistics> Statistics(size_t, int) const override { return std::nullopt; }

  parquet::BatchStream Read(size_t, const std::vector<int>& columns, const std::vector<int>&) const override {
    return [reader = start_, columns, missing = rows_required_]() mutable -> BatchPtr {
      const BatchPtr batch = reader.Next(kBatchRows);
      if (!batch && missing > 0) throw Error("the file is cut off");
      if (!batch) return nullptr;
      missing -= batch->num_rows();
      return Unwrap(batch->SelectColumns(columns));
    };
  }

 private:
  avro::Reader start_;
  int64_t rows_required_;
  std::vector<parquet::RowGroup> whole_{1};
};

}  // namespace

std::unique_ptr<StoredFile> StoredFile::Open(storage::ObjectStore& store, const iceberg::DataFile& file) {
  if (file.key_metadata) throw Error(fmt::format("{}: encrypted files are not supported", file.path));
  if (file.format == "AVRO") {
    const BufferPtr bytes = store.Read(file.path);
    return At(file.path, [&] { return std::make_unique<AvroFile>(bytes, file); });
  }
  if (file.format != "PARQUET") {
    throw Error(fmt::format("{}: {} files are not supported", file.path, file.format),
                "meltrun reads Parquet and Avro.");
  }
  // One request brings the footer, and all of a small file.
  const storage::Tail tail = store.ReadTail(file.path, file.size_bytes <= 256 * kKiB ? 256 * kKiB : 64 * kKiB);
  return At(file.path, [&] { return std::make_unique<ParquetFile>(store, file.path, tail); });
}

}  // namespace meltrun::table
