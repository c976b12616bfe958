#pragma once

#include <chrono>
#include <cstdint>
#include <thread>

namespace meltrun {

using Millis = std::chrono::milliseconds;

class Clock {
 public:
  virtual ~Clock() = default;
  // Milliseconds since 1970.
  virtual int64_t NowMs() = 0;
  virtual void Sleep(Millis duration) = 0;
};

class SystemClock final : public Clock {
 public:
  int64_t NowMs() override {
    return std::chrono::duration_cast<Millis>(std::chrono::system_clock::now().time_since_epoch()).count();
  }
  void Sleep(Millis duration) override { std::this_thread::sleep_for(duration); }
};

}  // namespace meltrun
