#pragma once

// How optimizing work waits for a thread, and how it is cancelled.

#include <functional>
#include <stop_token>

#include "base/error.h"

namespace meltrun::optimize {

// Throws if a stop has been requested.
inline void RequireRunning(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Error("the work was stopped");
}

// Work for one thread, which queues with the work of other tables.
struct Job {
  // Must call `step` often, which throws if the job is to stop.
  std::function<void(const std::function<void()>& step)> work;
  // The job is too long for others to wait for, so `step` may pause it to let them run. It keeps its memory meanwhile.
  bool is_long = false;
};

// Waits for a free slot, and runs the job on the calling thread. Throws instead if a stop is requested first.
using Admit = std::function<void(const std::stop_token& stop, const Job& job)>;

}  // namespace meltrun::optimize
