#pragma once

#include "connectors/records/reject_table.h"

namespace meltrun::ingest {

// Makes a replay exactly once. The commit that applies some rejects stores this in the main table's properties, and
// they count as gone from then on, although their own table loses them only in a later commit.
struct ReplayMark {
  int64_t number = 0;    // How many commits replays have made. It fences off a replay that runs at the same time.
  int64_t until_us = 0;  // Records that were rejected later are not covered.
  std::vector<std::pair<RejectId, RejectId>> ranges;  // The first and the last of each run of applied rejects, sorted.

  static ReplayMark In(const Properties& properties);
  void Store(Properties& properties) const;
  bool Covers(const RejectId& id) const;
};

}  // namespace meltrun::ingest
