#pragma once

#include <span>

#include "decode/layout.h"
#include "table/write/pending.h"

namespace meltrun::ingest {

// The result of decoding some records.
struct Decoded {
  size_t records = 0;              // How many records were decoded.
  int64_t skipped_tombstones = 0;  // Tombstones that delete nothing: they have no key, or the stream is appended.
  int64_t filtered = 0;            // Rows that transforms have left out since.
  table::ChangeBatch changes;
};

// The fast path of decoding. Decodes the block's records with these indexes, and stops before the first one that is bad
// or needs another layout. The caller gives that record to the LayoutResolver. Thread-safe.
Decoded DecodeWhatFits(const Layout& layout, const Block& block, std::span<const uint32_t> records);

// Decodes the records only to find the fields that `layout` lacks or has no type for. If it finds none and a record
// does not decode, it throws the reason: an Error or a LayoutMismatch. It may fetch schemas from a registry.
std::vector<LayoutMismatch::NewType> FindNewFields(const Layout& layout, const Block& block,
                                                   std::span<const uint32_t> records);

// The CSV syntax of the block's records, or null if they are not CSV.
const CsvHeader* CsvHeaderOf(const Layout& layout, const Block& block);

}  // namespace meltrun::ingest
