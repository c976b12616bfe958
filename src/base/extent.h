#pragma once

#include <functional>
#include <vector>

#include "base/arrow.h"

namespace meltrun {

// A byte range of a file.
struct Extent {
  int64_t offset = 0;
  int64_t length = 0;

  int64_t end() const { return offset + length; }
};

// A handle to a read that has been requested. Calling it waits for the bytes, which stay in memory as long as the
// handle.
using LazyBytes = std::function<BufferPtr()>;
// Requests several ranges of one file and returns a handle for each. Asking for them together lets a store merge
// requests.
using FetchExtents = std::function<std::vector<LazyBytes>(const std::vector<Extent>&)>;

}  // namespace meltrun
