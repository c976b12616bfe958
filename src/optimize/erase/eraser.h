#pragma once

#include "optimize/erase/search.h"

// Removes rows from every file of a table. It can run beside writers and optimizers, and after a crash the same call
// finishes the work.
namespace meltrun::optimize {

// What one erasure did or, in a dry run, would do.
struct ErasureReport {
  int64_t live_rows = 0;
  int64_t keys = 0;             // 0 in a table without a key.
  std::set<std::string> files;  // The data and delete files that held the rows, in any snapshot or in none.
  int64_t files_rewritten = 0;  // How many of them the table's current snapshot had.
  std::set<int64_t> snapshots_expired;
  std::set<std::string> refs_expired;
  std::vector<std::string> notices;
};

struct ErasureOptions {
  bool dry_run = false;
  bool keeps_rows_out = true;  // Whether later changes to the rows are ignored; see table::ErasedRows.
  // Is given the rows that have been found, before any is erased. It may be called several times.
  std::function<void(const FoundRows&)> on_found = [](const FoundRows&) {};
};

// Erases the rows that match, and in a table with a key all other versions of them. Throws if the table's files may
// belong to another table too.
ErasureReport Erase(table::Table& table, const RowCondition& condition, const ErasureOptions& options);

}  // namespace meltrun::optimize
