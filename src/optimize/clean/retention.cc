#include "optimize/clean/retention.h"

#include <absl/time/time.h>

#include <algorithm>
#include <ranges>

namespace meltrun::optimize {
namespace {

using namespace iceberg;
using Chain = std::vector<const Snapshot*>;  // Newest first.

std::optional<Millis> AgeSetting(const SnapshotRef& ref, std::string_view name) {
  return OptionalMember<int64_t>(ref.others, name).transform([](int64_t ms) { return Millis(ms); });
}

// The streaming writers whose restart point this snapshot records: Flink's jobs, Spark's queries and Kafka Connect's
// sinks.
std::vector<std::string> CheckpointWriters(const Snapshot& snapshot) {
  std::vector<std::string> writers;
  for (const auto& [name, value] : snapshot.summary) {
    if (name == "flink.max-committed-checkpoint-id")
      writers.push_back(TextProperty(snapshot.summary, "flink.job-id") +
                        TextProperty(snapshot.summary, "flink.operator-id"));
    if (name == "spark.sql.streaming.queryId") writers.push_back(value);
    if (name.starts_with("kafka.connect.offsets.")) writers.push_back(name);
  }
  return writers;
}

class Expirer {
 public:
  Expirer(const Retention& retention, int64_t now_ms, std::span<const int64_t> in_use)
      : retention_(retention), now_ms_(now_ms), in_use_(in_use) {}

  Millis AgeOf(const Snapshot& snapshot) const { return Millis(std::max<int64_t>(0, now_ms_ - snapshot.timestamp_ms)); }

  // The table's age limit, shortened to what its count limit allows of `main`.
  Millis AgeMax(const Chain& main) const {
    if (!retention_.count_max || std::ssize(main) <= *retention_.count_max) return retention_.age_max;
    return std::min(retention_.age_max, std::max(retention_.age_min, AgeOf(*main[*retention_.count_max])));
  }

  size_t CountKept(const Chain& chain, const SnapshotRef& branch, Millis table_age_max) const {
    const Millis age_max = AgeSetting(branch, "max-snapshot-age-ms").value_or(table_age_max);
    const int64_t count_min =
        OptionalMember<int64_t>(branch.others, "min-snapshots-to-keep").value_or(retention_.count_min);
    std::set<std::string> writers;
    size_t kept = 1;
    for (size_t i = 0; i < chain.size(); ++i) {
      const Millis age = AgeOf(*chain[i]);
      const size_t writers_before = writers.size();
      if (age < retention_.checkpoint_age_max.value_or(Millis::max()))
        writers.insert_range(CheckpointWriters(*chain[i]));
      if (std::cmp_less(i, count_min) || age < age_max || writers.size() > writers_before ||
          std::ranges::contains(in_use_, chain[i]->id))
        kept = i + 1;
    }
    return kept;
  }

 private:
  const Retention& retention_;
  int64_t now_ms_;
  std::span<const int64_t> in_use_;
};

// The start of the period that `time` is in, and of the one before.
template <class Civil>
std::pair<absl::CivilSecond, absl::CivilSecond> PeriodStarts(absl::CivilSecond time) {
  return {Civil(time), Civil(time) - 1};
}

}  // namespace

void Expiry::ApplyTo(TableMetadata& table) const {
  for (const std::string& ref : refs) table.refs.erase(ref);
  for (const int64_t id : snapshots) table.snapshots.erase(id);
  // A gap in the log would make time travel find the wrong snapshot, so all that comes before one goes too.
  const auto is_gone = [&](const SnapshotLogEntry& entry) { return !table.snapshots.contains(entry.snapshot_id); };
  auto& log = table.snapshot_log;
  log.erase(log.begin(), std::ranges::find_if(log | std::views::reverse, is_gone).base());
  for (const char* kind : kStatisticsMembers) {
    if (FindMember(table.others, kind) == nullptr) continue;
    std::erase_if(table.others[kind].get_ref<Json::array_t&>(),
                  [&](const Json& entry) { return snapshots.contains(entry.at("snapshot-id").get<int64_t>()); });
  }
}

Expiry PlanExpiry(const TableMetadata& table, const Retention& retention, int64_t now_ms,
                  std::span<const int64_t> in_use) {
  const Expirer expirer(retention, now_ms, in_use);
  Expiry expiry;
  std::set<int64_t> kept;
  std::set<int64_t> on_branches;
  for (const auto& [name, ref] : table.refs) {
    const Chain chain = table.Ancestry(name);
    const std::optional<Millis> ref_age_max =
        AgeSetting(ref, "max-ref-age-ms").or_else([&] { return retention.ref_age_max; });
    if (chain.empty() || (name != "main" && ref_age_max && expirer.AgeOf(*chain[0]) > *ref_age_max)) {
      expiry.refs.insert(name);
    } else if (ref.type == "tag") {
      kept.insert(ref.snapshot_id);
    } else {
      const auto ids = chain | std::views::transform(&Snapshot::id);
      on_branches.insert_range(ids);
      const size_t count = expirer.CountKept(chain, ref, name == "main" ? expirer.AgeMax(chain) : retention.age_max);
      kept.insert_range(ids | std::views::take(count));
    }
  }
  // The others were rolled back or are staged. They go by age alone, so that a busy writer cannot hurry that.
  for (const auto& [id, snapshot] : table.snapshots) {
    if (!kept.contains(id) && (on_branches.contains(id) || expirer.AgeOf(*snapshot) >= retention.age_max))
      expiry.snapshots.insert(id);
  }
  if (!retention.age_limit) return expiry;
  Expiry forced = PlanForcedExpiry(table, [&](const Snapshot& snapshot) {
    return expirer.AgeOf(snapshot) >= *retention.age_limit && !std::ranges::contains(in_use, snapshot.id);
  });
  expiry.snapshots.merge(forced.snapshots);
  expiry.refs.merge(forced.refs);
  return expiry;
}

Expiry PlanForcedExpiry(const TableMetadata& table, const std::function<bool(const Snapshot&)>& must_go) {
  Expiry expiry;
  for (const auto& [id, snapshot] : table.snapshots) {
    if (snapshot.get() != table.current_snapshot() && must_go(*snapshot)) expiry.snapshots.insert(id);
  }
  std::set<int64_t> kept;
  for (const auto& [name, ref] : table.refs) {
    if (expiry.snapshots.contains(ref.snapshot_id)) expiry.refs.insert(name);
    for (const Snapshot* snapshot : table.Ancestry(name)) {
      if (expiry.snapshots.contains(snapshot->id)) break;
      kept.insert(snapshot->id);
    }
  }
  for (const Snapshot* snapshot : table.SnapshotsInOrder() | std::views::reverse) {
    const Snapshot* parent = snapshot->parent_id ? table.FindSnapshot(*snapshot->parent_id) : nullptr;
    if (parent != nullptr && expiry.snapshots.contains(snapshot->id) && !kept.contains(parent->id))
      expiry.snapshots.insert(parent->id);
  }
  return expiry;
}

std::optional<std::pair<std::string, SnapshotRef>> PlanTag(const TableMetadata& table, const Tagging& tagging,
                                                           int64_t now_ms) {
  const absl::TimeZone utc = absl::UTCTimeZone();
  const absl::CivilSecond now = absl::ToCivilSecond(absl::FromUnixMillis(now_ms - tagging.offset.count()), utc);
  const auto [end, start] = tagging.period == Tagging::Period::kHourly  ? PeriodStarts<absl::CivilHour>(now)
                            : tagging.period == Tagging::Period::kDaily ? PeriodStarts<absl::CivilDay>(now)
                                                                        : PeriodStarts<absl::CivilMonth>(now);
  const std::string name = absl::FormatTime(tagging.name_format, absl::FromCivil(start, utc), utc);
  const int64_t due_ms = absl::ToUnixMillis(absl::FromCivil(end, utc)) + tagging.offset.count();
  const Snapshot* first = nullptr;
  for (const Snapshot* snapshot : table.Ancestry()) {
    if (snapshot->timestamp_ms >= due_ms) first = snapshot;
  }
  if (first == nullptr || table.refs.contains(name)) return std::nullopt;
  if (Millis(first->timestamp_ms - due_ms) > tagging.delay_max.value_or(Millis::max())) return std::nullopt;
  SnapshotRef tag{first->id, "tag"};
  if (tagging.age_max) {
    if (Millis(now_ms - first->timestamp_ms) > *tagging.age_max) return std::nullopt;  // It would only expire again.
    tag.others["max-ref-age-ms"] = tagging.age_max->count();
  }
  return {{name, tag}};
}

}  // namespace meltrun::optimize
