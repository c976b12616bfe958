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
  virtual ~StoredFile() = default;

  // Refuses other formats, and encryption, by name.
  static std::unique_ptr<StoredFile> Open(storage::ObjectStore& store, const iceberg::DataFile& file);

  virtual SchemaPtr schema() const = 0;
  // An Avro file counts as one group, without statistics.
  virtual const std::vector<parquet::RowGroup>& row_groups() const = 0;
  virtual std::optional<parquet::ChunkStatistics> Statistics(size_t row_group, int field_id) const = 0;
  // `columns` are indexes into schema(), ascending, and may be none. Those in `as_dictionaries` may come so encoded.
  virtual parquet::BatchStream Read(size_t row_group, const std::vector<int>& columns,
                                    const std::vector<int>& as_dictionaries) const = 0;
};

}  // namespace meltrun::table
