#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "iceberg/predicate.h"
#include "iceberg/projection.h"
#include "table/read/stored_file.h"
#include "table/table.h"

namespace meltrun::table {

// Consecutive rows of a file, with unwanted ones still among them, so that a consumer can skip those without a copy.
struct FileRows {
  BatchPtr batch;
  int64_t first_position = 0;
  std::vector<uint8_t> live;  // 1 or 0 for each row. Empty if all are live. The values of the others mean nothing.
  int64_t live_count = 0;

  BatchPtr LiveRows() const;
};

// Gives the next rows each time it is called, and then nothing.
using FileStream = std::move_only_function<std::optional<FileRows>()>;

// A condition with the fields that it reads.
struct Filter {
  iceberg::Predicate predicate;
  iceberg::Type columns = iceberg::Type::Struct({});

  // `predicate` is bound to `row`.
  static Filter On(const iceberg::Type& row, iceberg::Predicate predicate);
};

// Takes rows out by clearing their flags, and sees only its own columns. Those that it leaves go to the next.
struct Sieve {
  iceberg::Type columns;
  std::function<void(const arrow::RecordBatch& batch, int64_t first_position, std::span<uint8_t> live)> apply;
};

// Any thread may add to these.
struct RowCounts {
  std::atomic<int64_t> read;     // Those that statistics could not rule out.
  std::atomic<int64_t> deleted;  // Those that passed the filter, but not the sieves.
};

// Reads a data or delete file as the table sees it, whatever schema it was written with. Errors name the file.
class FileReader {
 public:
  struct Request {
    iceberg::Type columns;  // By field id. The row lineage columns may be among them.
    Filter filter;
    std::vector<Sieve> sieves;
    Extent starts{0, INT64_MAX};  // Only the row groups that start here.
    bool compact = false;         // As Projection::KeepCompact.
    RowCounts* counts = nullptr;
    std::vector<RowRange> rows;  // As FileTask::candidates.
  };

  FileReader(const Table& table, iceberg::FilePtr file);

  // A column is decoded only where rows are left by the time it is needed.
  // The stream must not outlive the reader. Threads may read at the same time.
  FileStream Read(Request request) const;

 private:
  class Stream;

  parquet::Pruning PruningFor(const Filter& filter) const;
  std::map<int, iceberg::Literal> IdentityValues() const;
  BatchPtr WithLineage(BatchPtr batch, const iceberg::Type& columns, int64_t first_position) const;

  const iceberg::TableMetadata& table_;
  iceberg::FilePtr file_;
  std::unique_ptr<StoredFile> contents_;
  iceberg::Type stored_;
};

}  // namespace meltrun::table
