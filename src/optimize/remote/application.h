#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "base/file.h"
#include "base/subprocess.h"

namespace meltrun::optimize {

// One running Spark or Flink application: a child process that runs meltrun's launcher, whose line protocol is
// described in Launcher.java. Safe for concurrent use.
class Application {
 public:
  struct Reply {
    enum class Kind { kDone, kFailed, kEnded };  // kEnded means that the launcher has exited.

    Kind kind = Kind::kEnded;
    std::string text;  // The task's result, or the reason for the failure or exit.
  };

  // Starts `command`. The engine's own output goes to the file `log`.
  Application(const std::vector<std::string>& command, const std::filesystem::path& log);
  // Asks the launcher to exit, so that the engine releases its resources, and kills it after 20 seconds.
  ~Application();

  // Submits a task and waits for its reply. Calls `step` often, which may throw to cancel the task.
  Reply Run(const std::string& task, const std::function<void()>& step);
  bool has_ended() const;

 private:
  void Listen();
  void HandleLine(std::string_view line);
  void SendLine(const std::string& line);
  std::string LastErrorInLog();

  File log_;
  const int64_t log_start_;
  Subprocess process_;
  std::mutex sending_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool is_ready_ = false;
  std::optional<std::string> end_;  // Why the launcher exited. Unset while it runs.
  int64_t tasks_ = 0;               // The number submitted, which gives each task its id.
  std::map<std::string, std::optional<Reply>, std::less<>> replies_;  // By id, for the tasks being waited for.
  std::string fatal_;                                                 // The launcher's own report of a fatal error.
  std::jthread listener_;
};

}  // namespace meltrun::optimize
