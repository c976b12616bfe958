#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "iceberg/data_file.h"
#include "iceberg/metadata.h"
#include "table/sort/row_order.h"

namespace meltrun::optimize {

// In the summary of each snapshot that optimizing or cleaning makes, saying what kind of work it was.
inline constexpr const char* kOptimizeSummaryKey = "meltrun.optimize";

// What one commit did, or several together.
struct Work {
  int64_t partitions = 0;
  int64_t data_files_removed = 0;
  int64_t delete_files_removed = 0;
  int64_t data_files_added = 0;
  int64_t delete_files_added = 0;
  int64_t data_files_converted = 0;
  int64_t deletes_carried = 0;  // Rows that were deleted while they were being rewritten.
  int64_t bytes_read = 0;
  int64_t bytes_written = 0;
  int64_t rows_written = 0;
  int64_t commits = 0;
  int64_t task_ms = 0;
  int64_t data_files_sorted = 0;  // Among those removed.
  int64_t data_files_indexed = 0;
  int64_t index_bytes_written = 0;

  Work& operator+=(const Work& other);
  Json ToJson() const;
  static Work FromJson(const Json& json);
  // "rewrote 12 data files (3.1 MiB) and 2 delete files into 1 file (2.9 MiB)"
  std::string Describe() const;
};

// What optimizing remembers of a table. It is a table property and commits with the work, so no crash can part the two.
struct History {
  struct Entry {
    int64_t time_ms = 0;
    std::string mode;
    Work work;
  };
  struct Failure {
    int64_t time_ms = 0;
    std::string message;
  };

  std::vector<Entry> entries;      // The latest commits, oldest first.
  std::optional<Failure> failure;  // The last, until optimizing next commits.
  std::optional<int64_t> last_full_ms;
  std::optional<table::RowOrder> last_order;
  int64_t bytes_written = 0;
  int64_t ingested_bytes_rewritten = 0;  // Of the files that no rewrite had made.

  static History Of(const iceberg::TableMetadata& table);
  void StoreIn(iceberg::TableMetadata& table) const;

  void Add(Entry entry, const std::vector<iceberg::FilePtr>& rewritten);
  // The bytes of data files that writers and optimizing wrote together, for each byte that writers did.
  double WriteAmplification(const std::vector<iceberg::FilePtr>& live) const;
};

}  // namespace meltrun::optimize
