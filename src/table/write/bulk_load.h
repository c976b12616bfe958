#pragma once

#include <functional>

#include "storage/staging_store.h"
#include "table/keys.h"
#include "table/read/plan.h"

namespace meltrun::table {

// Returns the next batch on each call, and null at the end.
using BatchStream = std::function<BatchPtr()>;

// Files that have been written for a table, and that a TableWriter is to commit to it.
struct LoadedFiles {
  iceberg::TableMetadata written_for;  // As TableWriter::PlanFiles gave it.
  std::vector<FileTask> tasks;         // They have no equality deletes.
  int64_t staged_ms = 0;               // See Change::staged_ms.
  bool replaces_keys = false;          // Whether their rows replace those of the table that have the same keys.
  std::vector<Key> deleted_keys;       // The sorted keys of other rows that are removed from the table.
};

// Writes any number of rows as data files of the target size, however their partitions are interleaved. It does not
// commit. The destructor deletes the files unless Take was called.
class BulkLoad {
 public:
  // Writes all of `rows`, whose columns are matched to the table's by name, but for those that have been erased from
  // it.
  BulkLoad(const Environment& environment, iceberg::TableMetadata table, const BatchStream& rows);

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
