#include "optimize/clean/maintenance_commits.h"

#include "optimize/history.h"
#include "table/commit/commit.h"
#include "table/commit/snapshot_writer.h"
#include "table/write/rewrite.h"

namespace meltrun::optimize {
namespace {

using namespace iceberg;

// `fill` tells whether there is anything to do.
void CommitStep(table::Table& table, const char* kind, bool dry_run, const std::function<bool(table::Change&)>& fill) {
  table::Commit(table, [&]() -> std::optional<table::Change> {
    if (table.current_snapshot() == nullptr) return std::nullopt;
    table::Change change{.metadata = table.metadata(),
                         .summary = {{kOptimizeSummaryKey, kind}},
                         .rewrites_sequence_number = table.current_snapshot()->sequence_number};
    if (!fill(change) || dry_run) return std::nullopt;
    return change;
  });
}

}  // namespace

int64_t DropDanglingDeletes(table::Table& table, bool dry_run) {
  int64_t dropped = 0;
  CommitStep(table, "dangling-deletes", dry_run, [&](table::Change& change) {
    DropUnusedDeletes(table, change);
    dropped = std::ssize(change.removed);
    return dropped > 0;
  });
  return dropped;
}

int64_t MergeManifests(table::Table& table, bool dry_run) {
  constexpr int64_t kManifestsMin = 8;
  int64_t merged = 0;
  CommitStep(table, "manifests", dry_run, [&](table::Change& change) {
    const int64_t small = MergeableManifests(table);
    change.merges_manifests = small >= kManifestsMin;
    merged = change.merges_manifests ? small : 0;
    return change.merges_manifests;
  });
  return merged;
}

ExpiredData ExpireData(table::Table& table, const DataExpiry& expiry, bool dry_run) {
  struct Judged {
    Cutoff cutoff;
    Age age;
  };
  // Each file is read once, however many attempts the commit takes.
  std::map<std::string, Judged> judged;
  const auto age_of = [&](const FilePtr& file, const Cutoff& cutoff) {
    const auto known = judged.find(file->path);
    if (known != judged.end() && known->second.cutoff.column == cutoff.column &&
        std::is_lteq(Compare(known->second.cutoff.value, cutoff.value)))
      return known->second.age;
    return judged.insert_or_assign(file->path, Judged{cutoff, AgeOfRows(table, file, cutoff)}).first->second.age;
  };
  ExpiredData expired;
  CommitStep(table, "data-expire", dry_run, [&](table::Change& change) {
    expired = PlanDataExpiry(table.metadata(), ListFiles(table, table.current_snapshot()).data, expiry,
                             table.environment().clock.NowMs(), age_of);
    if (expired.files.empty()) return false;
    for (const FilePtr& file : expired.files) change.removed.insert(file->identity());
    change.rewrites_sequence_number.reset();
    DropUnusedDeletes(table, change);
    return true;
  });
  return expired;
}

}  // namespace meltrun::optimize
