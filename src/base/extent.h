#pragma once

#include <functional>
#include <vector>

#include "base/arrow.h"

namespace meltrun {

// Some consecutive bytes of a file.
struct Extent {
  int64_t offset = 0;
  int64_t length = 0;

  int64_t end() const { return offset + length; }
};

// Waits for bytes that have been asked for. They are held for as long as it is.
using LazyBytes = std::function<BufferPtr()>;
// Asks for several parts of one file together, which lets a store save requests.
using FetchExtents = std::function<std::vector<LazyBytes>(const std::vector<Extent>&)>;

}  // namespace meltrun
