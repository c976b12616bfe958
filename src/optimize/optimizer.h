#pragma once

#include <functional>

#include "table/table.h"

namespace meltrun::optimize {

struct Report {
  int64_t partitions = 0;
  int64_t data_files_removed = 0;
  int64_t delete_files_removed = 0;
  int64_t data_files_added = 0;
  int64_t bytes_read = 0;
  int64_t bytes_written = 0;
  int64_t rows_written = 0;
  int64_t commits = 0;
};

struct Options {
  bool dry_run = false;  // The report then tells only what would be removed and read.
  std::function<void(int64_t rows_read, int64_t rows_total)> on_progress;  // Called from any thread.
};

// Rewrites the table into files of the target size, without deletes. No row changes, and no writer has to wait.
// A partition whose rows were deleted from meanwhile is planned again.
Report OptimizeFully(table::Table& table, const Options& options = {});

}  // namespace meltrun::optimize
