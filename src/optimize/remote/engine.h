#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "base/properties.h"
#include "optimize/executor.h"

namespace meltrun::optimize {

class Application;

// An executor that runs tasks on Spark or Flink, through the user's own `spark-submit` or `flink` client. It starts an
// application for the first task, and ends it when idle.
class EngineExecutor final : public Executor {
 public:
  enum class Kind { kSpark, kFlink };
  struct Options {
    Kind kind = Kind::kSpark;
    Properties properties;         // The engine's settings, and meltrun's own, which start with "meltrun.".
    int width = 1;                 // The number of tasks to submit at once.
    std::filesystem::path folder;  // For the launcher and the logs.
    // Returns the storage properties that workers need to reach a location, without credentials.
    std::function<Properties(const std::string& location)> address_of;
    std::function<void(const std::string&)> notify;  // Receives status messages for the user.
  };

  // Throws if the client is not found, or a property is invalid.
  EngineExecutor(Options options, Clock& clock);
  ~EngineExecutor() override;

  const char* name() const override { return options_.kind == Kind::kSpark ? "spark" : "flink"; }
  int width() const override { return options_.width; }
  Json Run(Json task, const std::function<void()>& step) override;

 private:
  std::string Client() const;
  std::vector<std::string> Command() const;
  // Returns the running application, starting one if necessary.
  std::shared_ptr<Application> Started();
  [[noreturn]] void Fail(const std::shared_ptr<Application>& application, const std::string& message,
                         const std::string& hint);
  void ReleaseIfIdle();

  const Options options_;
  Clock& clock_;
  const std::optional<Millis> idle_timeout_;
  const std::optional<Millis> task_timeout_;
  const std::filesystem::path folder_;  // This object's own subfolder of Options::folder.
  const std::vector<std::string> command_;

  std::mutex mutex_;
  std::shared_ptr<Application> application_;  // Each running task holds a copy.
  int64_t used_ms_ = 0;
  std::optional<ExecutorFailure> failure_;  // Why the last application was abandoned.
  int64_t failed_ms_ = 0;
  bool keeps_log_ = false;  // An error has pointed to the log, so the destructor leaves the folder.
  std::jthread releaser_;   // Ends the application when it is idle.
};

}  // namespace meltrun::optimize
