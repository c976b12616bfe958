#pragma once

#include "decode/layout_resolver.h"
#include "pipeline/route.h"
#include "table/commit/positions.h"

namespace meltrun::ingest {

// A route whose input is undecoded records. It adds which records the route takes, and how they are decoded.
struct RecordRoute : Route {
  size_t index = 0;                 // Its number among the pipeline's routes.
  std::vector<std::string> topics;  // The topics that it takes, as shell patterns like "shop.*". Empty means all.
  Properties headers;               // The headers that a record must have, with these values.
  DecodeOptions decode;

  bool rejects = false;  // Whether a bad record goes to a table of rejects, and the pipeline goes on.
  int64_t rejects_max = INT64_MAX;
  bool needs_start = false;  // Whether a table that has rows but no positions is refused.
  table::Positions starts;   // Where a table starts in these streams if it has no position of its own.

  // Whether the route has any use for the headers of messages.
  bool reads_headers() const;
  bool TakesTopic(const std::string& topic) const;
  bool TakesHeaders(std::span<const Header> present) const;
};

}  // namespace meltrun::ingest
