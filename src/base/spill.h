#pragma once

#include <filesystem>
#include <mutex>
#include <optional>

#include "base/extent.h"
#include "base/file.h"
#include "base/memory_share.h"

namespace meltrun {

// Keeps buffers for later: in memory while they fit, and otherwise in one scratch file. Threads may share it.
class Spill {
 public:
  Spill(int64_t memory_bytes, std::filesystem::path folder) : memory_(memory_bytes), folder_(std::move(folder)) {}

  // The result gives the bytes back, and frees their memory or disk when it goes, which must be before this does.
  LazyBytes Keep(const BufferPtr& bytes);

 private:
  MemoryShare memory_;
  std::filesystem::path folder_;
  std::mutex mutex_;
  std::optional<File> file_;
  int64_t end_ = 0;
};

}  // namespace meltrun
