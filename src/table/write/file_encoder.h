#pragma once

#include <functional>
#include <memory>

#include "base/arrow.h"
#include "base/thread_pool.h"
#include "iceberg/data_file.h"
#include "iceberg/metadata.h"

namespace meltrun::table {

// Turns rows into the bytes of one file.
class FileEncoder {
 public:
  virtual ~FileEncoder() = default;

  virtual void Write(const BatchPtr& batch) = 0;
  // Sets the file's split offsets, and the metrics of its primitive fields with their bounds whole.
  virtual void Close(iceberg::DataFile& file) = 0;
};

// How a table's `write.*` properties want one kind of file written.
struct FileFormat {
  using Sink = std::function<void(std::string_view)>;

  // Throws if a property has a value that cannot be honoured. An encoder holds up to `buffer_bytes_max` of rows.
  static FileFormat Of(const iceberg::TableMetadata& table, iceberg::Content content, int64_t buffer_bytes_max,
                       ThreadPool* pool = nullptr);

  std::string name;  // As in DataFile::format.
  int64_t buffer_bytes = 0;
  std::function<std::unique_ptr<FileEncoder>(const iceberg::Type& row, Sink sink)> open;
  bool takes_compact = false;  // As Projection::KeepCompact.
};

}  // namespace meltrun::table
