#pragma once

#include "cli/session.h"
#include "cost/commit_cost.h"
#include "sql/engine.h"

namespace meltrun::cli {

// The step of `meltrun demo` that reads rows before they are committed.
struct LiveDemo {
  static constexpr const char* kTable = "demo.visits";
  static constexpr Millis kFreshness = std::chrono::minutes(5);

  // Has a pipeline follow a temporary file, appends a few rows, and queries `engine` until it has each. `mark` is a
  // property for the table.
  static LiveDemo Run(Session& session, service::Bookkeeper& bookkeeper, sql::Engine& engine, const std::string& mark);

  int64_t rows = 0;
  double slowest_seconds = 0;  // From a row's append to the first answer that had it.
  int64_t commits = 0;         // Between the first append and the last answer.
  cost::CommitCost cost;       // Of the requests for the commit that came afterwards, at an object store's prices.
};

}  // namespace meltrun::cli
