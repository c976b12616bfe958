#pragma once

#include <span>

#include "ingest/decode/layout.h"
#include "table/write/pending.h"

namespace meltrun::ingest {

struct Decoded {
  size_t records = 0;
  int64_t skipped_tombstones = 0;  // Those without a key, or in a stream that is appended.
  int64_t filtered_rows = 0;
  table::ChangeBatch changes;
};

// Decodes some of a block's records, by their numbers, up to the first one that is bad or does not fit the layout.
// Threads may call it together.
Decoded DecodeWhatFits(const Layout& layout, const Block& block, std::span<const uint32_t> records);

// Fields that the records need. If it has found none, it throws what stops one from being decoded: an Error or a
// Misfit.
std::vector<Misfit::NewType> Examine(const Layout& layout, const Block& block, std::span<const uint32_t> records);

// How a block's records are cut into values, if they are CSV.
const CsvHeader* CsvHeaderOf(const Layout& layout, const Block& block);

}  // namespace meltrun::ingest
