#pragma once

#include <vector>

#include "base/extent.h"
#include "table/read/plan.h"

namespace meltrun::table {

// What one thread reads in one go: the row groups of a task's file that start within an extent.
struct Split {
  size_t task = 0;
  Extent starts;
  int64_t bytes = 0;
  int64_t cost = 0;  // An estimate of the work, with its deletes, in bytes of data that take as long.
};

enum class SplitOrder {
  kAsGiven,
  // Threads take the next split when they are free, so this deals the longest to the least loaded.
  kLongestFirst,
};

// In either order, tasks that share a partition's delete files stay together, so that those are held only briefly.
std::vector<Split> PlanSplits(const iceberg::TableMetadata& table, const std::vector<FileTask>& tasks,
                              SplitOrder order);

}  // namespace meltrun::table
