#pragma once

#include <functional>

#include "base/error.h"
#include "base/json.h"

namespace meltrun::optimize {

// An executor could not run a task. Executors retry by themselves, so a pass does not retry after this error.
struct ExecutorFailure : Error {
  using Error::Error;
};

// Runs optimizing tasks in other processes. Safe for concurrent use.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual const char* name() const = 0;
  // The number of tasks to submit at once.
  virtual int width() const = 0;
  // Passes `task` to `meltrun task`, and waits for the result. Calls `step` often, which may throw to cancel the task.
  virtual Json Run(Json task, const std::function<void()>& step) = 0;
};

}  // namespace meltrun::optimize
