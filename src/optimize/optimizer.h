#pragma once

#include <functional>
#include <stop_token>

#include "optimize/admission.h"
#include "optimize/executor.h"
#include "optimize/history.h"
#include "optimize/planner.h"

namespace meltrun::optimize {

// The options of one optimizing pass.
struct Options {
  std::optional<Mode> mode;              // If unset, the table's triggers decide.
  std::optional<table::RowOrder> order;  // Overrides the table's order; see PlanOptions::order.
  std::set<std::string> purged_files;    // See PlanOptions.
  bool is_asked_for = true;              // A user started the pass, and not the background service.
  bool dry_run = false;                  // Only plans, and reports what would be removed and read.
  std::stop_token stop;                  // Abandons the work that is not committed yet, without an error.
  Admit admit;                           // If null, tasks run on as many threads as the environment's pool has.
  Executor* executor = nullptr;          // If null, tasks run in this process.

  // Called whenever the pass has found work, before doing it. It may request the stop.
  std::function<void()> before_work = [] {};
  std::function<void(int64_t rows_read, int64_t rows_total)> on_progress;  // Called from any thread.
  std::function<void(const History::Entry&)> on_commit;
  std::function<void(const std::string& failure)> on_retry;
};

// What an optimizing pass did, and the plans of all its rounds.
struct PassReport {
  Work work;
  std::vector<PartitionPlan> plans;
};

// Runs one optimizing pass: plans, runs the tasks and commits, repeats while that uncovers more work, and then updates
// the indexes. It changes no row and makes no writer fail.
//
// A partition that fails does not block the others. It is retried as often as the policy says, and then this throws.
PassReport Optimize(table::Table& table, const Options& options = {});

}  // namespace meltrun::optimize
