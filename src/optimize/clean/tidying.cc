#include "optimize/clean/tidying.h"

#include <absl/time/time.h>
#include <fmt/format.h>

#include "base/datetime.h"
#include "optimize/history.h"
#include "table/commit/commit.h"
#include "table/commit/snapshot_writer.h"
#include "table/write/rewrite.h"

namespace meltrun::optimize {
namespace {

using namespace iceberg;

// `fill` tells whether there is anything to do.
void Tidy(table::Table& table, const char* kind, bool dry_run, const std::function<bool(table::Change&)>& fill) {
  table::Commit(table, [&]() -> std::optional<table::Change> {
    if (table.current_snapshot() == nullptr) return std::nullopt;
    table::Change change{.metadata = table.metadata(),
                         .summary = {{kOptimizeSummaryKey, kind}},
                         .rewrites_sequence_number = table.current_snapshot()->sequence_number};
    if (!fill(change) || dry_run) return std::nullopt;
    return change;
  });
}

// Of the last commit that changed rows. Empty if it has expired.
std::optional<int64_t> LastWriteMs(const TableMetadata& table) {
  for (const Snapshot* snapshot : table.Ancestry()) {
    if (!snapshot->summary.contains(kOptimizeSummaryKey) && TextProperty(snapshot->summary, "operation") != "replace")
      return snapshot->timestamp_ms;
  }
  return std::nullopt;
}

}  // namespace

int64_t DropDanglingDeletes(table::Table& table, bool dry_run) {
  int64_t dropped = 0;
  Tidy(table, "dangling-deletes", dry_run, [&](table::Change& change) {
    DropUnusedDeletes(table, change);
    dropped = std::ssize(change.removed);
    return dropped > 0;
  });
  return dropped;
}

int64_t MergeManifests(table::Table& table, bool dry_run) {
  constexpr int64_t kManifestsMin = 8;
  int64_t merged = 0;
  Tidy(table, "manifests", dry_run, [&](table::Change& change) {
    const int64_t small = MergeableManifests(table);
    change.merges_manifests = small >= kManifestsMin;
    merged = change.merges_manifests ? small : 0;
    return change.merges_manifests;
  });
  return merged;
}

Predicate IsRetained(const TableMetadata& table, const DataExpiry& expiry, int64_t cutoff_ms) try {
  const Field& field = *PathNamed(table.schema().row, expiry.field).field;
  Literal cutoff;
  if (field.type.is_timestamp() || field.type.id == TypeId::kDate) {
    const Int128 units = FloorDivide<Int128>(Int128{cutoff_ms} * kMillisecond, field.type.time_unit());
    cutoff = static_cast<int64_t>(std::max<Int128>(units, INT64_MIN));
  } else if (field.type.id == TypeId::kLong) {
    cutoff = FloorDivide(cutoff_ms, expiry.number_unit_ms);
  } else if (field.type.id == TypeId::kString) {
    cutoff = absl::FormatTime(expiry.text_format, absl::FromUnixMillis(cutoff_ms), absl::UTCTimeZone());
  } else {
    throw Error(fmt::format("column {} is of type {}", expiry.field, ToString(field.type)),
                "It must be a timestamp, a date, a long or a string.");
  }
  using Op = Predicate::Op;
  return Predicate::Join(Op::kOr, {{Op::kGreaterOrEqual, field.id, {cutoff}}, {Op::kIsNull, field.id}});
} catch (const Error& error) {
  throw Error(error.what(), error.hint()).At("data-expire.field");  // It is no fault of the command line.
}

std::vector<FilePtr> ExpireData(table::Table& table, const DataExpiry& expiry, bool dry_run) {
  std::vector<FilePtr> expired;
  Tidy(table, "data-expire", dry_run, [&](table::Change& change) {
    expired.clear();
    const std::optional<int64_t> from_ms =
        expiry.counts_from_last_commit ? LastWriteMs(table.metadata()) : table.environment().clock.NowMs();
    const Predicate retained = IsRetained(table.metadata(), expiry, from_ms.value_or(0) - expiry.retention.count());
    if (!from_ms) return false;
    const auto must_stay = table::MayHoldMatches(table.metadata(), retained);
    std::set<Partition> staying;
    for (const FilePtr& file : ListFiles(table, table.current_snapshot()).data) {
      if (!must_stay(*file)) {
        expired.push_back(file);
      } else if (expiry.by_partition) {
        staying.insert(file->partition);
      }
    }
    std::erase_if(expired, [&](const FilePtr& file) { return staying.contains(file->partition); });
    for (const FilePtr& file : expired) change.removed.insert(file->identity());
    change.rewrites_sequence_number.reset();
    if (!expired.empty()) DropUnusedDeletes(table, change);
    return !expired.empty();
  });
  return expired;
}

}  // namespace meltrun::optimize
