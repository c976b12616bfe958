#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/arrow.h"
#include "base/thread_pool.h"
#include "base/units.h"
#include "parquet/footer.h"

namespace parquet::arrow {
class FileWriter;
}

namespace meltrun::parquet {

class FileAssembly;

// The compression, encoding and size limits of a Parquet file.
struct WriteOptions {
  struct BloomFilter {
    double false_share = 0.01;            // The false positive rate.
    int64_t distinct_values = INT64_MAX;  // The most expected in a row group. An emptier filter is shrunk.
    int64_t bytes_max = kMiB;
  };

  std::string codec = "zstd";  // zstd, snappy, gzip, lz4, brotli or uncompressed.
  std::optional<int> level;
  // Allows DELTA_BINARY_PACKED for integers. It is smaller and faster, but the vectorized reader of Iceberg's Java
  // library cannot read it before 1.10.
  bool delta_encoding = false;
  int64_t row_group_rows = 256 * kKiB;
  int64_t row_group_bytes = 64 * kMiB;  // Before encoding. The writer holds one row group in memory.
  int64_t page_rows = 20'000;
  int64_t page_bytes = kMiB;
  int64_t dictionary_bytes = kMiB;                   // Past this, a chunk's later pages use no dictionary.
  std::map<std::string, BloomFilter> bloom_filters;  // By a column's dotted path.
  ThreadPool* pool = nullptr;                        // If set, its free threads encode columns too.
};

// Throws unless `name` is a valid value of WriteOptions::codec.
void RequireCodec(const std::string& name);

// Writes Arrow batches as one Parquet file, passing the file's bytes to `sink` in order. Each column's encoding is
// chosen from the values of the first row group.
class Writer {
 public:
  using Sink = std::function<void(std::string_view)>;

  Writer(SchemaPtr schema, WriteOptions options, Sink sink);
  ~Writer();

  // Adds rows. Top-level strings may be dictionary-encoded with 32-bit indexes, and decimals may have 32 or 64 bits.
  void Write(const BatchPtr& batch);
  // Writes the remaining rows and the footer. Without this call, the file is left incomplete.
  Footer Close();

 private:
  class Output;

  void Open();
  void WriteRowGroup();

  SchemaPtr schema_;
  WriteOptions options_;
  std::shared_ptr<Output> output_;
  std::unique_ptr<::parquet::arrow::FileWriter> file_;
  FileAssembly* assembly_ = nullptr;  // Owned by `file_`.
  std::vector<BatchPtr> waiting_;     // The rows of the next row group.
  int64_t waiting_rows_ = 0;
  int64_t waiting_bytes_ = 0;
};

}  // namespace meltrun::parquet
