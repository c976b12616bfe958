#pragma once

#include <span>

#include "decode/block.h"

// Meters the records that a pipeline reads, for the advice of `meltrun cost`.
namespace meltrun::ingest {

// Counts the bytes of some of a block's records, and the CPU time that decoding them took if they are JSON. Now and
// then it also measures how small a sample of them would be in well-compressed batches.
void CountTraffic(const Block& block, std::span<const Record> records, int64_t decode_ns);

}  // namespace meltrun::ingest
