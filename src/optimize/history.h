#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "iceberg/data_file.h"
#include "iceberg/metadata.h"
#include "table/sort/row_order.h"

namespace meltrun::optimize {

// Marks the summary of each snapshot that optimizing or cleaning makes. Its value is the kind of work.
inline constexpr const char* kOptimizeSummaryKey = "meltrun.optimize";

// Counters of what one optimizing commit did, or several together.
struct Work {
  int64_t partitions = 0;
  int64_t data_files_removed = 0;
  int64_t delete_files_removed = 0;
  int64_t data_files_added = 0;
  int64_t delete_files_added = 0;
  int64_t data_files_converted = 0;  // Files that were kept, and whose deletes became one set of positions.
  int64_t deletes_carried = 0;       // Deletes that came during a rewrite, and were moved to its new files.
  int64_t bytes_read = 0;
  int64_t bytes_written = 0;
  int64_t rows_written = 0;
  int64_t commits = 0;
  int64_t task_ms = 0;             // The duration of all tasks, summed.
  int64_t data_files_sorted = 0;   // A subset of `data_files_removed`.
  int64_t data_files_indexed = 0;  // By the indexes of `meltrun index`.
  int64_t index_bytes_written = 0;

  Work& operator+=(const Work& other);
  Json ToJson() const;
  static Work FromJson(const Json& json);
  // For example, "rewrote 12 data files (3.1 MiB) and 2 delete files into 1 file (2.9 MiB)".
  std::string Describe() const;
};

// A table's record of past optimizing. It is a table property that commits with the work itself, so a crash cannot make
// the two disagree.
struct History {
  struct Entry {
    int64_t time_ms = 0;
    std::string mode;  // The kind of pass, like "minor" or "full".
    Work work;
  };
  struct Failure {
    int64_t time_ms = 0;
    std::string message;
  };

  std::vector<Entry> entries;                 // The latest commits, oldest first.
  std::optional<Failure> failure;             // The latest failure. The next optimizing commit clears it.
  std::optional<int64_t> last_full_ms;        // When a full pass last committed.
  std::optional<table::RowOrder> last_order;  // The order of the latest sort.
  int64_t bytes_written = 0;                  // The data files that optimizing has ever written.
  int64_t ingested_bytes_rewritten = 0;       // The rewritten files that came from writers, not from a rewrite.

  // Returns an empty history if the property is absent or cannot be read.
  static History Of(const iceberg::TableMetadata& table);
  void StoreIn(iceberg::TableMetadata& table) const;

  // Records a commit, which removed the data files `rewritten`.
  void Add(Entry entry, const std::vector<iceberg::FilePtr>& rewritten);
  // The bytes of data files that writers and optimizing wrote together, divided by those that writers wrote. `live` are
  // the table's current data files.
  double WriteAmplification(const std::vector<iceberg::FilePtr>& live) const;
};

}  // namespace meltrun::optimize
