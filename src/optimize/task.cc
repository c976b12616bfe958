#include "optimize/task.h"

#include "table/sort/key_sample.h"

namespace meltrun::optimize {

TaskResult Execute(const table::Table& table, const Task& task, const table::InputOptions& reading) {
  Clock& clock = table.environment().clock;
  TaskResult result{.task = &task, .started_ms = clock.NowMs()};
  if (task.kind == Task::Kind::kConvert) {
    result.rewrite.origins = FindLiveRows(table, task.inputs, reading);
  } else if (task.kind == Task::Kind::kSample && task.sorting) {
    // The samples of all parts together travel in each later task.
    const auto parts = static_cast<int64_t>(task.parts);
    result.sample = SampleKeys(table, task.inputs, task.sorting->order, 1 + 8192 / parts, 2 * kMiB / parts,
                               [&] { reading.on_rows(0); });
  } else {
    result.rewrite = RewriteFiles(
        table, task.inputs,
        {table.metadata(), task.file_bytes, task.takes_current_spec, task.sorting, task.kind == Task::Kind::kShuffle},
        reading);
  }
  result.task_ms = clock.NowMs() - result.started_ms;
  return result;
}

}  // namespace meltrun::optimize
