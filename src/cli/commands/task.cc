#include <poll.h>

#include <csignal>
#include <fstream>
#include <iostream>

#include "base/machine.h"
#include "base/meter.h"
#include "cli/serving.h"
#include "cli/session.h"
#include "cli/terminal.h"
#include "optimize/remote/task_json.h"

namespace meltrun::cli {
namespace {

Json ReadTask(const std::string& path) {
  if (std::filesystem::is_directory(path)) throw Error(fmt::format("{} is a folder, and not a task", path));
  std::ifstream file;
  if (path != "-") file.open(path);
  if (!file) throw Error::System("read", path);
  Json task = Json::parse(path == "-" ? std::cin : file, nullptr, /*allow_exceptions=*/false);
  if (task.is_object()) return task;
  throw Error(fmt::format("{} holds no task", path == "-" ? "the standard input" : path),
              "Tasks are JSON, and come from meltrun optimize --executor spark or flink.");
}

// As when the engine's worker has died.
bool IsOutputGone() {
  pollfd output{.fd = STDOUT_FILENO};
  return poll(&output, 1, 0) > 0;
}

void RunTask(Session& session, const Arguments& arguments) {
  UseOneHeap();
  const Stopwatch stopwatch;
  const Json task = ReadTask(arguments.Text("FILE", "-"));
  std::signal(SIGPIPE, SIG_IGN);  // So that it can delete what it could not deliver.
  const std::stop_token stop = StopOnSignal();
  session.s3_client().SetGrant("", {PropertiesIn(task, "storage_properties")});
  const auto step = [&] {
    if (stop.stop_requested() || IsOutputGone()) throw Error("the task was given up");
  };
  // Without the data cache, no rows stay on the engine's workers, where erase cannot reach them.
  optimize::RunTaskJson(session.UncachedEnvironment(), task, step, [&](Json result) {
    const Usage usage = UsageOfLifetime(stopwatch.seconds());
    for (const auto& [name, count] : std::views::zip(kCounterNames, usage.counts)) {
      if (count != 0) result["usage"][name] = count;
    }
    Print(result.dump() + "\n");
  });
}

}  // namespace

Command TaskCommand() {
  return {
      .name = "task",
      .summary = "Run one task of optimizing, and print its result. Spark's and Flink's workers call this.",
      .examples = "  meltrun task < task.json",
      .options = {{"FILE", "", "The task (default: the standard input)"}},
      .run = RunTask,
  };
}

}  // namespace meltrun::cli
