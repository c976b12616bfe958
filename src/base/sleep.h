#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "base/clock.h"

namespace meltrun {

// In real time. Returns false as soon as a stop is requested.
inline bool SleepUnlessStopped(const std::stop_token& stop, Millis duration) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace meltrun
