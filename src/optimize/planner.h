#pragma once

#include <vector>

#include "table/read/plan.h"

namespace meltrun::optimize {

// A table's `self-optimizing.*` properties.
struct Policy {
  int64_t target_bytes = 0;
  int64_t task_bytes_max = 0;
  double undersized_ratio = 0;  // A file below this share of the target is worth merging with another.

  static Policy Of(const iceberg::TableMetadata& table);
};

// Files to rewrite together, on one thread.
struct Task {
  std::vector<table::FileTask> inputs;
};

// The tasks of one partition, which commit together.
struct PartitionPlan {
  iceberg::Partition partition;
  std::vector<Task> tasks;
};

// Rewrites every partition that has deletes, is of an older spec, or could be held in fewer files.
// Carrying out the plan leaves nothing to plan.
std::vector<PartitionPlan> PlanFull(const std::vector<table::FileTask>& files, int current_spec_id,
                                    const Policy& policy);

}  // namespace meltrun::optimize
