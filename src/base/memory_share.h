#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

namespace meltrun {

// A part of the memory budget, from which several threads reserve bytes. It only counts, and allocates nothing.
class MemoryShare {
 public:
  // A reservation. Destroying it returns its bytes to the share.
  using Lease = std::unique_ptr<MemoryShare, std::function<void(MemoryShare*)>>;

  explicit MemoryShare(int64_t bytes) : free_bytes_(bytes) {}

  // Reserves `bytes`, or returns null if fewer are free.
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
