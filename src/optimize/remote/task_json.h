#pragma once

#include <functional>

#include "optimize/task.h"
#include "storage/staging_store.h"

// The JSON form of tasks and their results, which passes between the optimizing process and remote workers.
namespace meltrun::optimize {

// Serializes a task with the table metadata that it needs. Other table properties are left out, as they may hold
// secrets.
Json TaskToJson(const table::Table& table, const Task& task);

// The worker's side: runs a serialized task, and passes its result to `deliver`. The files written are deleted unless
// `deliver` returns normally. `step` is called often, and may throw to cancel.
void RunTaskJson(const table::Environment& environment, const Json& json, const std::function<void()>& step,
                 const std::function<void(Json result)>& deliver);

// Parses a worker's result, and meters the resources that the worker used. `store` takes ownership of the task's files,
// and must outlive the result.
TaskResult ResultFromJson(const table::Table& table, const Task& task, const Json& json, storage::StagingStore& store);

}  // namespace meltrun::optimize
