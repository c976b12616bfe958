#pragma once

#include <sys/mman.h>

#include <new>

#include "base/units.h"

namespace meltrun {

// An allocator that puts large arrays on transparent huge pages. It is for tables that are probed at random, where with
// 4 KiB pages most probes would miss the TLB.
template <class T>
struct HugePageAllocator {
  using value_type = T;
  static constexpr size_t kPageBytes = 2 * kMiB;

  T* allocate(size_t count) {
    const size_t bytes = count * sizeof(T);
    if (IsSmall(count)) return std::allocator<T>().allocate(count);
    const size_t whole_pages = (bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
    void* memory = operator new(whole_pages, std::align_val_t{kPageBytes});
    madvise(memory, whole_pages, MADV_HUGEPAGE);
    return static_cast<T*>(memory);
  }
  void deallocate(T* memory, size_t count) {
    if (IsSmall(count)) return std::allocator<T>().deallocate(memory, count);
    operator delete(memory, std::align_val_t{kPageBytes});
  }
  bool operator==(const HugePageAllocator&) const = default;

 private:
  static bool IsSmall(size_t count) { return count * sizeof(T) < kPageBytes / 2; }
};

}  // namespace meltrun
