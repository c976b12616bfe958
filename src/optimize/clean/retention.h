#pragma once

#include <set>
#include <span>

#include "iceberg/metadata.h"
#include "optimize/clean/policy.h"

// Decides which snapshots and refs a table should have. It does no I/O.
namespace meltrun::optimize {

// The snapshots and refs to remove from a table.
struct Expiry {
  std::set<int64_t> snapshots;
  std::set<std::string> refs;

  bool empty() const { return snapshots.empty() && refs.empty(); }
  // Removes them from the metadata, with their snapshot log entries and statistics.
  void ApplyTo(iceberg::TableMetadata& table) const;
};

// Returns what `retention` no longer keeps. A branch loses snapshots only from its old end, since writers find their
// positions by walking back along it. The snapshots `in_use` stay on their branch, with all later ones.
Expiry PlanExpiry(const iceberg::TableMetadata& table, const Retention& retention, int64_t now_ms,
                  std::span<const int64_t> in_use);

// Returns the snapshots for which `must_go` is true, but for the current one. With them go the refs that point to them,
// and their ancestors that no other ref leads to.
Expiry PlanForcedExpiry(const iceberg::TableMetadata& table,
                        const std::function<bool(const iceberg::Snapshot&)>& must_go);

// Returns the name and ref of the tag for the period that ended last, which points to the first snapshot after that
// end. Returns nullopt if the tag exists, there is no such snapshot yet, or the policy's limits rule it out.
std::optional<std::pair<std::string, iceberg::SnapshotRef>> PlanTag(const iceberg::TableMetadata& table,
                                                                    const Tagging& tagging, int64_t now_ms);

}  // namespace meltrun::optimize
