#include "table/read/stored_file.h"

#include <fmt/format.h>

#include "avro/container.h"
#include "base/error.h"
#include "base/units.h"
#include "storage/ranges.h"

namespace meltrun::table {
namespace {

class ParquetFile final : public StoredFile {
 public:
  ParquetFile(const storage::FileTail& tail, FetchExtents fetch, const iceberg::DataFile& file)
      : reader_(tail.bytes, tail.file_size, std::move(fetch)) {
    if (reader_.footer().rows() < file.record_count) {
      throw Error(fmt::format("the file has {}, and its manifest says {}", Counted(reader_.footer().rows(), "row"),
                              FormatCount(file.record_count)));
    }
  }

  SchemaPtr schema() const override { return reader_.schema(); }
  std::optional<int> LeafAt(std::span<const int> path) const override { return reader_.footer().LeafAt(path); }
  std::unique_ptr<RowCursor> Read(Request request) const override { return reader_.Read(std::move(request)); }

 private:
  parquet::Reader reader_;
};

class AvroCursor final : public RowCursor {
 public:
  AvroCursor(std::optional<avro::ContainerReader> reader, int64_t rows_required)
      : reader_(std::move(reader)), rows_required_(rows_required) {}

  std::optional<RowRange> Next() override {
    if (!reader_) return std::nullopt;
    batch_ = reader_->Next();
    if (!batch_ && rows_.end < rows_required_) throw Error("the file is cut off");
    if (!batch_) return std::nullopt;
    return rows_ = {rows_.end, rows_.end + batch_->num_rows()};
  }

  ArrayPtr Read(size_t column, RowRange rows, std::span<const uint8_t>) override {
    return batch_->column(static_cast<int>(column))->Slice(rows.begin - rows_.begin, rows.size());
  }

 private:
  std::optional<avro::ContainerReader> reader_;
  int64_t rows_required_;
  BatchPtr batch_;
  RowRange rows_;
};

// Read from its start in pieces, each asked for while the one before is decoded.
class AvroFile final : public StoredFile {
 public:
  static constexpr int64_t kPieceBytes = 4 * kMiB;

  // A file that is cut between two blocks looks whole, so one that is shorter than recorded must have its rows.
  AvroFile(const storage::FileTail& tail, FetchExtents fetch, const iceberg::DataFile& file)
      : fetch_(std::move(fetch)),
        size_(tail.file_size),
        start_(tail.bytes->size() == size_ ? tail.bytes : PieceAt(0)()),
        schema_(NewReader().schema()),
        rows_required_(size_ < file.size_bytes ? file.record_count : 0) {}

  SchemaPtr schema() const override { return schema_; }
  std::optional<int> LeafAt(std::span<const int>) const override { return std::nullopt; }

  std::unique_ptr<RowCursor> Read(Request request) const override {
    std::optional<avro::ContainerReader> reader;
    if (request.starts.offset == 0) reader.emplace(NewReader()).Select(request.columns);
    return std::make_unique<AvroCursor>(std::move(reader), rows_required_);
  }

 private:
  LazyBytes PieceAt(int64_t offset) const { return fetch_({{offset, std::min(kPieceBytes, size_ - offset)}})[0]; }

  avro::ContainerReader NewReader() const {
    return avro::ContainerReader(start_, [this, offset = start_->size(), next = LazyBytes()]() mutable -> BufferPtr {
      if (offset == size_) return nullptr;
      BufferPtr piece = next ? next() : PieceAt(offset)();
      offset += piece->size();
      if (offset < size_) next = PieceAt(offset);
      return piece;
    });
  }

  FetchExtents fetch_;
  int64_t size_;
  BufferPtr start_;
  SchemaPtr schema_;
  int64_t rows_required_;
};

}  // namespace

std::unique_ptr<StoredFile> StoredFile::Open(storage::ObjectStore& store, const iceberg::DataFile& file,
                                             const storage::CacheTag& tag) {
  if (file.key_metadata) throw Error(fmt::format("{}: encrypted files are not supported", file.path));
  const bool is_avro = file.format == "AVRO";
  if (!is_avro && file.format != "PARQUET") {
    throw Error(fmt::format("{}: {} files are not supported", file.path, file.format),
                "meltrun reads Parquet and Avro.");
  }
  // One request brings the true size, Parquet's footer, and all of a small file.
  const int64_t small_bytes = is_avro ? AvroFile::kPieceBytes : store.RequestPool(file.path) ? kMiB : 256 * kKiB;
  const storage::FileTail tail =
      store.ReadCachedTail(file.path, tag, file.size_bytes <= small_bytes ? small_bytes : 64 * kKiB);
  const FetchExtents fetch = std::bind_front(storage::FetchRanges, std::ref(store), file.path, tag);
  return At(file.path, [&]() -> std::unique_ptr<StoredFile> {
    if (is_avro) return std::make_unique<AvroFile>(tail, fetch, file);
    return std::make_unique<ParquetFile>(tail, fetch, file);
  });
}

}  // namespace meltrun::table
