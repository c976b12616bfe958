#pragma once

#include <span>
#include <string_view>

#include "ingest/decode/layout.h"
#include "table/write/pending.h"

namespace meltrun::ingest {

struct Decoded {
  size_t records = 0;
  int64_t skipped_tombstones = 0;  // Those without a key, or in a stream that is appended.
  table::ChangeBatch changes;
};

// Decodes records up to the first one that is bad or does not fit the layout. Threads may call it together.
// Records must be followed by kRecordPadding readable bytes.
Decoded DecodeWhatFits(const Layout& layout, std::span<const std::string_view> records);

// Throws what stops `record` from being decoded: an Error or a Misfit.
void Examine(const Layout& layout, std::string_view record);

}  // namespace meltrun::ingest
