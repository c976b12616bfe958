#pragma once

#include "ingest/decode/fitter.h"
#include "ingest/decode/sighting.h"

// Compares what a change event says of its source table with the layout's SourceHistory, and brings that up to date.
namespace meltrun::ingest {

// Throws if the event comes from another source table than those before it, unless the layout merges sources.
void FollowSourceName(Layout& layout, const Sighting& seen, const Block& block);

// Throws if the source has another key than it had, or than the table has unless the user `names_key`.
void FollowSourceKey(Layout& layout, const Sighting& seen, bool names_key);

struct ColumnsFollowed {
  bool is_outdated = false;          // The event's schema is an earlier one, and comes late.
  std::vector<std::string> readded;  // Columns that had left the events, and are back as new ones.
  std::vector<std::string> renamed;  // New columns that take the place of one that leaves.
};

// Notes the columns that leave the events' schema or come back to it.
ColumnsFollowed FollowSourceColumns(Layout& layout, const Sighting& seen, const Block& block);

// Whether an event of `block` may come from before the source's latest schema. One of the same time, or of none, may
// unless it follows in the same file or partition.
bool MayBeOutdated(const SourceHistory& source, const Block& block, int64_t time_ms);

}  // namespace meltrun::ingest
