#pragma once

#include <set>
#include <span>

#include "iceberg/metadata.h"
#include "optimize/clean/policy.h"

// Which snapshots and refs a table should have. It reads and writes nothing.
namespace meltrun::optimize {

struct Expiry {
  std::set<int64_t> snapshots;
  std::set<std::string> refs;

  bool empty() const { return snapshots.empty() && refs.empty(); }
  void ApplyTo(iceberg::TableMetadata& table) const;
};

// A branch loses snapshots from its old end only, since writers find their positions by walking back along it.
// `in_use` stay, with all that came after them.
Expiry PlanExpiry(const iceberg::TableMetadata& table, const Retention& retention, int64_t now_ms,
                  std::span<const int64_t> in_use);

// The tag for the period that ended last, on the first snapshot after its end. Empty if it exists, or cannot yet.
std::optional<std::pair<std::string, iceberg::SnapshotRef>> PlanTag(const iceberg::TableMetadata& table,
                                                                    const Tagging& tagging, int64_t now_ms);

}  // namespace meltrun::optimize
