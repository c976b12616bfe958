#pragma once

#include <functional>
#include <memory>

#include "base/arrow.h"
#include "base/thread_pool.h"
#include "iceberg/data_file.h"
#include "iceberg/metadata.h"

namespace meltrun::table {

// Encodes rows as the bytes of one Parquet or Avro file.
class FileEncoder {
 public:
  virtual ~FileEncoder() = default;

  virtual void Write(const BatchPtr& batch) = 0;
  // Finishes the file, and sets in `file` the split offsets and the metrics of primitive fields. Bounds are not
  // truncated.
  virtual void Close(iceberg::DataFile& file) = 0;
};

// How data files or delete files are encoded, according to a table's `write.*` properties.
struct FileFormat {
  // Receives the encoded bytes, in order.
  using Sink = std::function<void(std::string_view)>;

  // Throws if a property has an unsupported value. An encoder buffers up to `buffer_bytes_max` of rows, and may encode
  // columns in parallel on `pool`.
  static FileFormat Of(const iceberg::TableMetadata& table, iceberg::Content content, int64_t buffer_bytes_max,
                       ThreadPool* pool = nullptr);

  std::string name;          // As in DataFile::format.
  int64_t buffer_bytes = 0;  // How much an encoder buffers.
  // Makes the encoder for one file.
  std::function<std::unique_ptr<FileEncoder>(const iceberg::Type& row, Sink sink)> open;
  bool takes_compact = false;  // Accepts dictionaries and narrow decimals; see Projection::KeepCompact.
};

}  // namespace meltrun::table
