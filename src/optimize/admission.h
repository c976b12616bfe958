#pragma once

#include <functional>
#include <stop_token>

#include "base/error.h"

namespace meltrun::optimize {

inline void RequireRunning(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Error("the work was stopped");
}

// Work for one thread, which takes its turn with that of other tables.
struct Job {
  // It calls `step` often, which throws if the job is to stop.
  std::function<void(const std::function<void()>& step)> work;
  // Too long for others to wait for, so a step may let them go first. It keeps its memory meanwhile.
  bool is_long = false;
};

// Runs the job on the calling thread once there is room for it. Throws instead if told to stop first.
using Admit = std::function<void(const std::stop_token& stop, const Job& job)>;

}  // namespace meltrun::optimize
