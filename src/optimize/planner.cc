#include "optimize/planner.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/units.h"

namespace meltrun::optimize {
namespace {

using table::FileTask;

bool HasDeletes(const FileTask& task) { return !task.position_deletes.empty() || !task.equality_deletes.empty(); }

// What the file will weigh once rewritten. Equality deletes are not counted, as their reach is unknown.
int64_t LiveBytes(const FileTask& task) {
  int64_t dead_rows = 0;
  for (const iceberg::FilePtr& deletes : task.position_deletes)
    dead_rows += deletes->only_target() ? deletes->record_count : 0;
  const int64_t rows = std::max<int64_t>(1, task.file->record_count);
  return static_cast<int64_t>(Int128{task.file->size_bytes} * std::max<int64_t>(0, rows - dead_rows) / rows);
}

// Files stay in order of age, so that columns which grow with time still prune well.
std::vector<Task> Pack(const std::vector<FileTask>& files, int64_t task_bytes_max) {
  std::vector<Task> tasks;
  int64_t room = -1;
  for (const FileTask& file : files) {
    if (LiveBytes(file) > room) {
      tasks.emplace_back();
      room = task_bytes_max;
    }
    tasks.back().inputs.push_back(file);
    room -= LiveBytes(file);
  }
  return tasks;
}

// A rewrite gives all of its files one data sequence number, below their own. Such a set is as good as it gets.
bool IsOneRewrite(const std::vector<FileTask>& files) {
  return std::ranges::all_of(files, [&](const FileTask& task) {
    return task.file->snapshot_id == files[0].file->snapshot_id &&
           task.file->sequence_number < task.file->file_sequence_number;
  });
}

}  // namespace

Policy Policy::Of(const iceberg::TableMetadata& table) {
  Policy policy{.target_bytes = table.IntegerProperty("self-optimizing.target-size", 128 * kMiB),
                .task_bytes_max = table.IntegerProperty("self-optimizing.max-task-size-bytes", 128 * kMiB)};
  if (policy.target_bytes <= 0) throw Error("the table property self-optimizing.target-size must be above 0");
  if (!absl::SimpleAtod(table.Property("self-optimizing.min-target-size-ratio", "0.75"), &policy.undersized_ratio)) {
    throw Error("the table property self-optimizing.min-target-size-ratio must be a number");
  }
  policy.task_bytes_max = std::max(policy.task_bytes_max, policy.target_bytes);
  return policy;
}

std::vector<PartitionPlan> PlanFull(const std::vector<FileTask>& files, int current_spec_id, const Policy& policy) {
  std::map<iceberg::Partition, std::vector<FileTask>> by_partition;
  for (const FileTask& task : files) by_partition[task.file->partition].push_back(task);
  const auto is_undersized = [&](const FileTask& task) {
    return static_cast<double>(task.file->size_bytes) <
           policy.undersized_ratio * static_cast<double>(policy.target_bytes);
  };
  std::vector<PartitionPlan> plans;
  for (const auto& [partition, own] : by_partition) {
    const bool can_merge = std::ranges::count_if(own, is_undersized) > 1 && !IsOneRewrite(own);
    if (can_merge || partition.spec_id != current_spec_id || std::ranges::any_of(own, HasDeletes)) {
      plans.push_back({partition, Pack(own, policy.task_bytes_max)});
    }
  }
  return plans;
}

}  // namespace meltrun::optimize
