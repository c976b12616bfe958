#pragma once

#include <array>
#include <string>

#include "connectors/records/source.h"

namespace meltrun::ingest {

// The hashes of a few records of a file: its first two, one from its second half, and its last.
//
// The hash in a position shows only that a file differs. Samples show how: a file that still has some of the records
// was edited, and one that has none of them holds new data. They ignore spaces, quotes, ".0" and the choice of
// delimiter.
class RecordSamples {
 public:
  static RecordSamples In(const Json& position);
  void StoreIn(Json& position) const;

  // Updates the samples with the first `count` records of a block that starts at `block_offset` in the file.
  void Add(const Block& block, size_t count, int64_t block_offset);

  // Returns a key that is equal for all files with the same first `count` records, where `count` is 1 or 2. It is empty
  // if there are no samples.
  std::string StartKey(size_t count) const;

  // The result of searching a file for the sampled records.
  struct Overlap {
    int64_t samples = 0;  // How many distinct samples there are.
    int64_t found = 0;    // How many of the samples the file contains.
    int64_t records = 0;  // How many of the file's records were searched.
  };
  // Reads `file` until all the sampled records are found or it ends. Of decoded rows, only the first 100,000 are
  // searched.
  Overlap SearchIn(Source& file) const;

 private:
  enum Slot { kFirst, kSecond, kMiddle, kLast };

  std::array<uint64_t, 4> hashes_{};  // 0 where there is no such record yet.
};

}  // namespace meltrun::ingest
