#pragma once

#include "optimize/admission.h"
#include "optimize/history.h"
#include "table/table.h"

namespace meltrun::optimize {

struct IndexingOptions {
  bool dry_run = false;
  bool checks_sidecars = false;         // Reads every sidecar whole, and replaces those that are damaged.
  std::function<void(const Job&)> run;  // Runs a job on the calling thread, once it is admitted.
  std::function<void()> before_work;    // Called before each sidecar is written.
};

// Brings the table's secondary indexes up to date: writes sidecars for unindexed data files, merges small sidecars, and
// deletes unused ones. Adds its counts to `done`. It commits nothing.
void UpdateIndexes(table::Table& table, const IndexingOptions& options, Work& done);

}  // namespace meltrun::optimize
