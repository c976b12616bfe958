#pragma once

#include <span>

#include "ingest/source/source.h"

// What advice needs to know of the records that a pipeline reads.
namespace meltrun::ingest {

// Counts their bytes, and now and then what a producer could have made of some of them.
void CountTraffic(const Block& block, std::span<const Record> records, int64_t decode_ns);

}  // namespace meltrun::ingest
