#pragma once

#include <filesystem>
#include <memory>
#include <mutex>

#include "base/extent.h"
#include "base/file.h"

namespace meltrun {

// Keeps buffers for later: in memory while they fit, and otherwise in one scratch file. Threads may share it.
class Spill {
 public:
  // Frees its memory or disk when it goes, which must be before the spill does. One on disk allocates nothing, as many
  // small and lasting allocations would fragment the heap.
  class Piece {
   public:
    Piece(Piece&& other) noexcept
        : spill_(std::exchange(other.spill_, nullptr)), extent_(other.extent_), held_(std::move(other.held_)) {}
    ~Piece();

    BufferPtr Read() const;

   private:
    friend class Spill;
    Piece(Spill& spill, Extent extent, BufferPtr held) : spill_(&spill), extent_(extent), held_(std::move(held)) {}

    Spill* spill_;
    Extent extent_;
    BufferPtr held_;  // Null if it is in the file.
  };

  Spill(int64_t memory_bytes, std::filesystem::path folder) : free_bytes_(memory_bytes), folder_(std::move(folder)) {}

  Piece Keep(const BufferPtr& bytes);

 private:
  std::mutex mutex_;
  int64_t free_bytes_;
  std::filesystem::path folder_;
  std::unique_ptr<File> file_;
  int64_t end_ = 0;
  int64_t pieces_in_file_ = 0;  // It goes with the last, or it would grow for as long as the process runs.
};

}  // namespace meltrun
