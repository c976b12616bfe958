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

struct WriteOptions {
  struct BloomFilter {
    double false_share = 0.01;
    int64_t distinct_values = INT64_MAX;  // The most in a row group. A filter that stays emptier is shrunk.
    int64_t bytes_max = kMiB;
  };

  std::string codec = "zstd";  // zstd, snappy, gzip, lz4, brotli or uncompressed.
  std::optional<int> level;
  // Smaller and faster for integers, but unknown to the vectorized reader of Iceberg's Java library before 1.10.
  bool delta_encoding = false;
  int64_t row_group_rows = 256 * kKiB;
  int64_t row_group_bytes = 64 * kMiB;  // Before encoding. The writer holds one row group in memory.
  int64_t page_rows = 20'000;
  int64_t page_bytes = kMiB;
  int64_t dictionary_bytes = kMiB;                   // Past this, the rest of a row group does without.
  std::map<std::string, BloomFilter> bloom_filters;  // By a column's dotted path.
  ThreadPool* pool = nullptr;                        // Its free threads help with the columns.
};

void RequireCodec(const std::string& name);

// Writes one file. Each column's encoding is chosen from the values of the first row group.
class Writer {
 public:
  using Sink = std::function<void(std::string_view)>;

  Writer(SchemaPtr schema, WriteOptions options, Sink sink);
  ~Writer();

  // Top-level strings may come as a dictionary's 32-bit indexes, and decimals in 32 or 64 bits.
  void Write(const BatchPtr& batch);
  Footer Close();

 private:
  class Output;

  void Open();
  void WriteRowGroup();

  SchemaPtr schema_;
  WriteOptions options_;
  std::shared_ptr<Output> output_;
  std::unique_ptr<::parquet::arrow::FileWriter> file_;
  FileAssembly* assembly_ = nullptr;  // Within `file_`.
  std::vector<BatchPtr> waiting_;
  int64_t waiting_rows_ = 0;
  int64_t waiting_bytes_ = 0;
};

}  // namespace meltrun::parquet
