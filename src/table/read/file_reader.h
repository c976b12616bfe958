#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "iceberg/predicate.h"
#include "iceberg/projection.h"
#include "table/read/stored_file.h"
#include "table/table.h"

namespace meltrun::table {

// Consecutive rows of a file. Deleted and filtered rows are flagged and not removed, so a consumer can skip them
// without a copy.
struct FileRows {
  BatchPtr batch;
  int64_t first_position = 0;  // Of the batch's first row in the file.
  std::vector<uint8_t> live;   // 1 or 0 for each row, or empty if all are live. A dead row's values are undefined.
  int64_t live_count = 0;

  // Returns a batch of only the live rows.
  BatchPtr LiveRows() const;
};

// Returns the next rows on each call, and nullopt at the end.
using FileStream = std::move_only_function<std::optional<FileRows>()>;

// A row predicate, with the columns that it reads.
struct Filter {
  iceberg::Predicate predicate;
  iceberg::Type columns = iceberg::Type::Struct({});

  // `predicate` is bound to `row`.
  static Filter On(const iceberg::Type& row, iceberg::Predicate predicate);
};

// Applies deletes to a batch. `apply` receives only `columns`, and clears the `live` flag of each deleted row.
struct DeleteFilter {
  iceberg::Type columns;
  std::function<void(const arrow::RecordBatch& batch, int64_t first_position, std::span<uint8_t> live)> apply;
};

// Counters of a scan, which any thread may add to.
struct RowCounts {
  std::atomic<int64_t> read;     // Rows that statistics could not rule out.
  std::atomic<int64_t> deleted;  // Rows that matched the filter but were deleted.
};

// Reads a data or delete file as the table sees it, whatever schema it was written with. Errors name the file.
class FileReader {
 public:
  struct Request {
    iceberg::Type columns;  // By field id. The row lineage columns may be among them.
    Filter filter;
    std::vector<DeleteFilter> delete_filters;  // Applied in order, after `filter`.
    Extent starts{0, INT64_MAX};               // Reads only the row groups that start in this byte range.
    bool compact = false;                      // Allows dictionaries and narrow decimals; see Projection::KeepCompact.
    RowCounts* counts = nullptr;
    std::vector<RowRange> rows;  // If not empty, rows outside these ascending ranges may be skipped.
  };

  // Opens `file`, unless its `contents` are given. For `fills_cache`, see storage::CacheTag.
  FileReader(const Table& table, iceberg::FilePtr file, std::shared_ptr<const StoredFile> contents = nullptr,
             bool fills_cache = true);

  // Streams the requested rows. A column is decoded only for batches that still have live rows when it is needed. The
  // stream must not outlive the reader. Threads may read concurrently.
  FileStream Read(Request request) const;

 private:
  class Stream;

  parquet::Pruning PruningFor(const Filter& filter) const;
  std::map<int, iceberg::Literal> IdentityValues() const;
  BatchPtr WithLineage(BatchPtr batch, const iceberg::Type& columns, int64_t first_position) const;

  const iceberg::TableMetadata& table_;
  iceberg::FilePtr file_;
  std::shared_ptr<const StoredFile> contents_;
  iceberg::Type stored_;  // The row type that the file was written with.
};

}  // namespace meltrun::table
