#pragma once

#include <optional>
#include <vector>

#include "table/write/rewrite.h"

namespace meltrun::optimize {

// A unit of optimizing work, for one thread or remote worker. It only writes new files, so it is safe to run twice or
// to abandon.
struct Task {
  enum class Kind {
    kRewrite,  // Copies the inputs' live rows to new files.
    kConvert,  // Finds the inputs' deleted rows, so that one set of position deletes can replace each one's deletes.
    // The first two stages of SortInParts. The planner never makes these.
    kSample,
    kShuffle,
  };

  Kind kind = Kind::kRewrite;
  std::vector<table::FileTask> inputs;
  std::optional<table::Sorting> sorting;  // If unset, rows keep their order.
  int64_t file_bytes = 0;                 // The target size of an output file.
  bool takes_current_spec = false;        // Moves the rows to the table's current partition spec.
  size_t parts = 1;                       // Above 1, a sort is divided into this many parts; see SortInParts.
};

// The output of a task, which is not committed yet.
struct TaskResult {
  const Task* task = nullptr;
  table::Rewrite rewrite;   // For kConvert, only `origins` is set, and gives the live rows.
  table::KeySample sample;  // Set for kSample.
  int64_t started_ms = 0;
  int64_t task_ms = 0;  // How long the task ran.
};

// Runs a task on the calling thread, without dividing it into parts. The result points to `task`.
TaskResult Execute(const table::Table& table, const Task& task, const table::InputOptions& reading);

}  // namespace meltrun::optimize
