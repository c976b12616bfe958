#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/clock.h"

namespace meltrun::net {

// Thrown when the other end has closed a Stream. It is no Error, as there is nobody left to report it to.
struct Disconnected : std::exception {};

// A two-way stream of bytes. Read and Write return how many bytes they have moved, which is 0 only if `timeout` has
// passed, and throw Disconnected.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual size_t Read(std::span<char> buffer, Millis timeout) = 0;
  // After a timeout, the next call must be given the same bytes.
  virtual size_t Write(std::string_view bytes, Millis timeout) = 0;
  // Whether the other end has closed the stream. It does not wait.
  virtual bool IsClosed() = 0;
};

}  // namespace meltrun::net
