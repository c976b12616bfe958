#pragma once

#include <mutex>
#include <optional>

namespace meltrun {

// A lazily computed value. The first thread to call Get computes it while the others wait. If `make` throws, the next
// caller tries again.
template <class T>
class Once {
 public:
  template <class Make>
  T& Get(const Make& make) {
    const std::scoped_lock lock(mutex_);
    return value_ ? *value_ : value_.emplace(make());
  }

  // Discards the value, so that the next Get computes it again. No thread may still be using the value.
  void Release() { value_.reset(); }

 private:
  std::mutex mutex_;
  std::optional<T> value_;
};

}  // namespace meltrun
