#pragma once

#include "decode/record_probe.h"

// These functions compare what a change event says of its source table with Layout::source, and update the latter.
namespace meltrun::ingest {

// Records the source table's name. Throws if it differs from that of earlier events, unless sources may be merged.
void TrackSourceName(Layout& layout, const RecordProbe& probe, const Block& block);

// Records the source table's key, as the message key shows it. Throws if that is not the table's key, and either the
// source's key has changed or the user has not given --key (`has_key_option`).
void TrackSourceKey(Layout& layout, const RecordProbe& probe, bool has_key_option);

// What TrackSourceColumns has found.
struct TrackedColumns {
  bool is_outdated = false;          // The event arrives late and has an earlier schema, so nothing was recorded.
  std::vector<std::string> readded;  // Columns that had left the events, and are back as new ones.
  std::vector<std::string> renamed;  // New columns that take the position of one that has left.
};

// Records which columns have left the events' schema or joined it.
TrackedColumns TrackSourceColumns(Layout& layout, const RecordProbe& probe, const Block& block);

// Whether an event of `block`, made at `time_ms`, may predate the source's latest schema. If the two times are equal or
// both unknown, it may, unless the event is in the file or partition where that schema first appeared.
bool MayBeOutdated(const SourceHistory& source, const Block& block, int64_t time_ms);

}  // namespace meltrun::ingest
