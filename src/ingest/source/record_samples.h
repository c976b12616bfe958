#pragma once

#include <array>
#include <string>

#include "ingest/source/source.h"

namespace meltrun::ingest {

// The hashes of a few records of a file: its first two, one from its second half, and its last.
//
// A position's own hash tells only that a file differs. These tell how: a file that still has some of the records was
// edited, and one that has none of them holds new data. They ignore spaces, quotes, ".0" and the choice of delimiter.
class RecordSamples {
 public:
  static RecordSamples In(const Json& position);
  void StoreIn(Json& position) const;

  // Takes in the first `count` records of a block that starts at `block_offset`.
  void Add(const Block& block, size_t count, int64_t block_offset);

  // The same text for all files that start with the same `count` records, which is 1 or 2. Empty without samples.
  std::string StartKey(size_t count) const;

  struct Overlap {
    int64_t samples = 0;  // Those that differ from each other.
    int64_t found = 0;
    int64_t records = 0;  // That were searched.
  };
  // Reads `file` to find the sampled records in it.
  Overlap SearchIn(Source& file) const;

 private:
  enum Slot { kFirst, kSecond, kMiddle, kLast };

  std::array<uint64_t, 4> hashes_{};  // 0 where there is no such record yet.
};

}  // namespace meltrun::ingest
