#pragma once

#include <filesystem>
#include <memory>
#include <mutex>

#include "base/extent.h"
#include "base/file.h"

namespace meltrun {

// Stores buffers for later: in memory up to `memory_bytes`, and beyond that in one temporary file. Thread-safe.
class Spill {
 public:
  // A handle to one stored buffer. Destroying it frees the buffer's memory or disk space, and must happen before the
  // Spill is destroyed. A piece on disk allocates nothing, as many small, long-lived allocations would fragment the
  // heap.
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
    BufferPtr held_;  // Null if the bytes are in the file.
  };

  Spill(int64_t memory_bytes, std::filesystem::path folder) : free_bytes_(memory_bytes), folder_(std::move(folder)) {}

  Piece Keep(const BufferPtr& bytes);

 private:
  std::mutex mutex_;
  int64_t free_bytes_;
  std::filesystem::path folder_;
  std::unique_ptr<File> file_;
  int64_t end_ = 0;
  // The file is closed when this drops to 0, or it would grow for as long as the process runs.
  int64_t pieces_in_file_ = 0;
};

}  // namespace meltrun
