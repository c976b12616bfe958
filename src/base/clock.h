#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <stop_token>
#include <thread>

namespace meltrun {

using Millis = std::chrono::milliseconds;

// Sleeps for `duration` of real time, not that of a Clock. Returns false as soon as a stop is requested.
inline bool SleepUnlessStopped(const std::stop_token& stop, Millis duration) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  return !stop.stop_requested();
}

// The source of wall-clock time and of sleeps. Tests and the simulation substitute their own.
class Clock {
 public:
  virtual ~Clock() = default;
  // Milliseconds since 1970.
  virtual int64_t NowMs() = 0;
  virtual void Sleep(Millis duration) = 0;
  // The same, but it may end early once a stop is requested. Returns false if one has been.
  virtual bool Wait(const std::stop_token& stop, Millis duration) {
    Sleep(duration);
    return !stop.stop_requested();
  }
};

class SystemClock final : public Clock {
 public:
  int64_t NowMs() override {
    return std::chrono::duration_cast<Millis>(std::chrono::system_clock::now().time_since_epoch()).count();
  }
  void Sleep(Millis duration) override { std::this_thread::sleep_for(duration); }
  bool Wait(const std::stop_token& stop, Millis duration) override { return SleepUnlessStopped(stop, duration); }
};

}  // namespace meltrun
