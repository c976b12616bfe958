#pragma once

#include <memory>

#include "iceberg/data_file.h"
#include "parquet/reader.h"
#include "storage/object_store.h"

namespace meltrun::table {

// A Parquet or Avro file, with the columns that it was written with. Threads may read it concurrently.
class StoredFile {
 public:
  using Request = parquet::Reader::Request;

  virtual ~StoredFile() = default;

  // Throws if the file is encrypted or of another format.
  static std::unique_ptr<StoredFile> Open(storage::ObjectStore& store, const iceberg::DataFile& file,
                                          const storage::CacheTag& tag = {});

  virtual SchemaPtr schema() const = 0;
  // Returns the leaf column number by which Request::pruning refers to the field at `path`, or nullopt if the file has
  // no statistics for that field.
  virtual std::optional<int> LeafAt(std::span<const int> path) const = 0;
  // The request's columns must be ascending. An Avro file counts as one row group that starts at offset 0.
  virtual std::unique_ptr<RowCursor> Read(Request request) const = 0;
};

}  // namespace meltrun::table
