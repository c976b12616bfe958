#pragma once

#include <memory>
#include <vector>

#include "iceberg/data_file.h"
#include "parquet/reader.h"
#include "storage/object_store.h"

namespace meltrun::table {

// A Parquet or Avro file, with the columns that it was written with. Threads may read it at the same time.
class StoredFile {
 public:
  using Request = parquet::Reader::Request;

  virtual ~StoredFile() = default;

  // Refuses other formats, and encryption, by name.
  static std::unique_ptr<StoredFile> Open(storage::ObjectStore& store, const iceberg::DataFile& file);

  virtual SchemaPtr schema() const = 0;
  // The number by which a request's pruning names the field at `path`. Empty if the file has no statistics of it.
  virtual std::optional<int> LeafAt(std::span<const int> path) const = 0;
  // The columns are ascending. An Avro file counts as one row group that starts at 0.
  virtual std::unique_ptr<RowCursor> Read(Request request) const = 0;
};

}  // namespace meltrun::table
