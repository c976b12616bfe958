#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

namespace meltrun {

// A part of the memory budget that threads draw on together.
class MemoryShare {
 public:
  // Gives its bytes back when it goes.
  using Lease = std::unique_ptr<MemoryShare, std::function<void(MemoryShare*)>>;

  explicit MemoryShare(int64_t bytes) : free_bytes_(bytes) {}

  // Null if there is not so much left.
  Lease TryTake(int64_t bytes) {
    for (int64_t free = free_bytes_; free >= bytes;) {
      if (free_bytes_.compare_exchange_weak(free, free - bytes)) {
        return {this, [bytes](MemoryShare* share) { share->free_bytes_ += bytes; }};
      }
    }
    return nullptr;
  }

 private:
  std::atomic<int64_t> free_bytes_;
};

}  // namespace meltrun
