#pragma once

#include "pipeline/feed.h"

namespace meltrun::ingest {

// Runs one attempt of a pipeline: reads `feed` until it ends, and commits its tables whenever freshness, --commit-rows,
// memory or a reader calls for that. Returns true if the source was read to its end, and false if the pipeline is to
// restart.
bool RunFeed(Feed& feed, FeedContext& context);

// How often a pipeline looks whether a command has changed its state.
Millis CommandInterval(Millis freshness);
// How much memory the changes that wait for a commit may take.
int64_t PendingBytesMax(const table::Environment& environment);

}  // namespace meltrun::ingest
