#pragma once

#include <functional>

#include "optimize/task.h"
#include "storage/staging_store.h"

namespace meltrun::optimize {

// Runs tasks in parallel, and returns their results in the same order.
using RunTasks = std::function<std::vector<TaskResult>(const std::vector<Task>&)>;

// Runs a sort whose `parts` is above 1 as three stages of smaller tasks, and returns the result that one task would
// have had. The first stage samples the keys. The second shuffles the rows into ranges of the order, through temporary
// files in `store`. The third sorts each range.
TaskResult SortInParts(const Task& whole, const RunTasks& run, storage::StagingStore& store);

}  // namespace meltrun::optimize
