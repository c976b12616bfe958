#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "base/file.h"

namespace meltrun {

// A fixed number of append-only lists ("buckets") of plain values. A bucket that outgrows its share of `memory_bytes`
// spills to a temporary file in `folder`.
template <class T>
class Buckets {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buckets(size_t count, int64_t memory_bytes, std::filesystem::path folder)
      : buckets_(count),
        chunk_size_(std::max<size_t>(256, memory_bytes / count / sizeof(T))),
        folder_(std::move(folder)) {}

  void Add(size_t bucket, const T& value) {
    auto& [held, chunk_offsets] = buckets_[bucket];
    if (held.size() == held.capacity()) held.reserve(std::min(chunk_size_, 2 * held.size() + 1));
    held.push_back(value);
    if (held.size() < chunk_size_) return;
    if (!file_) file_ = File::Temporary(folder_);
    chunk_offsets.push_back(file_->Size());
    file_->Write(BytesOf<T>(held));
    held.clear();
  }

  // Visits a bucket's values in the order they were added, and empties it.
  template <class Visit>
  void Drain(size_t bucket, Visit visit) {
    const Bucket own = std::exchange(buckets_[bucket], {});
    std::vector<T> chunk(own.chunk_offsets.empty() ? 0 : chunk_size_);
    const std::span bytes(reinterpret_cast<char*>(chunk.data()), chunk.size() * sizeof(T));
    for (const int64_t offset : own.chunk_offsets) {
      Invariant(file_ && file_->ReadAt(offset, bytes) == bytes.size());
      std::ranges::for_each(chunk, visit);
    }
    std::ranges::for_each(own.held, visit);
  }

 private:
  struct Bucket {
    std::vector<T> held;                 // The values that have not been spilled.
    std::vector<int64_t> chunk_offsets;  // Where each spilled chunk starts in `file_`.
  };

  std::vector<Bucket> buckets_;
  size_t chunk_size_;  // In values.
  std::filesystem::path folder_;
  std::optional<File> file_;
};

}  // namespace meltrun
