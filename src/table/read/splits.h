#pragma once

#include <vector>

#include "base/extent.h"
#include "table/read/plan.h"

namespace meltrun::table {

// The unit of work of a scan's thread: the row groups of one file that start within a byte range.
struct Split {
  size_t task = 0;  // An index into the scan's tasks.
  Extent starts;
  int64_t bytes = 0;
  int64_t cost = 0;  // The estimated work, deletes included, as the bytes of plain data that take as long to read.
};

enum class SplitOrder {
  kAsGiven,
  // Threads take the next split when they are free, so starting with the costliest balances their load.
  kLongestFirst,
};

// Cuts the tasks' files into splits. In either order, tasks that share a partition's delete files stay together, so
// that those deletes are held in memory only briefly.
std::vector<Split> PlanSplits(const iceberg::TableMetadata& table, const std::vector<FileTask>& tasks,
                              SplitOrder order);

}  // namespace meltrun::table
