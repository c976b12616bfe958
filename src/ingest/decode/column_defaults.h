#pragma once

#include "ingest/decode/sighting.h"

// The defaults that the records' schema gives their columns.
namespace meltrun::ingest {

// Gives a column that was just added its default as the initial one, which is the value that older rows have.
void SetInitialDefault(Layout& layout, const Sighting& seen, const std::string& column);

// Fills Layout::unproven_key, for a layout whose key and source key are known.
void FindUnprovenKey(Layout& layout, const Sighting& seen);

}  // namespace meltrun::ingest
