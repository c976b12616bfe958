#pragma once

#include <functional>

#include "storage/staging_store.h"
#include "table/table.h"

namespace meltrun::table {

// Returns the next batch on each call, and null at the end.
using BatchStream = std::function<BatchPtr()>;

// Writes any number of rows as data files of the target size, however their partitions are interleaved. It does not
// commit. The destructor deletes the files unless Take was called.
class BulkLoad {
 public:
  // Writes all of `rows`, whose columns are matched to the table's by name.
  BulkLoad(const Environment& environment, iceberg::TableMetadata table, const BatchStream& rows);

  // The metadata that the files were written for.
  const iceberg::TableMetadata& table() const { return table_; }
  // Returns the files, which the caller now owns.
  const std::vector<iceberg::DataFile>& Take();

 private:
  void Write(const iceberg::Partition& partition, const BatchStream& rows);
  void WriteGrouped(const BatchStream& rows);

  storage::StagingStore store_;
  const Environment environment_;
  const iceberg::TableMetadata table_;
  std::vector<iceberg::DataFile> files_;
};

}  // namespace meltrun::table
