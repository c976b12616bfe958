#include "connectors/postgres/log_history.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

namespace meltrun::ingest::postgres {
namespace {

// Returns a timeline's history file. Each line has an earlier timeline's id, the LSN where the next one branched off,
// and a reason.
std::string HistoryFileOf(Database& replication, int64_t timeline) try {
  if (timeline == 1) return "";
  return replication.Execute(fmt::format("TIMELINE_HISTORY {}", timeline)).at(0).at(1).value_or("");
} catch (const net::PostgresError& error) {
  if (error.state != "58P01") throw;
  return "";  // Someone has deleted the file. Then no position on an earlier timeline is trusted.
}

}  // namespace

MirrorPosition MirrorPosition::FromJson(const Json& json) {
  const WalPosition wal = WalPosition::At(json);
  return {wal,
          {json.value("timeline", int64_t{1}), json.value("timeline_start", Lsn{0})},
          {json.value("last_commit", wal.lsn), json.value("last_commit_us", int64_t{0})},
          json.value("changed", wal.lsn)};
}

Json MirrorPosition::ToJson() const {
  Json json = wal.ToJson();
  json["timeline"] = timeline.id;
  json["timeline_start"] = timeline.start;
  json["last_commit"] = last.commit_lsn;
  json["last_commit_us"] = last.commit_time_us;
  json["changed"] = changed;
  return json;
}

LogHistory::LogHistory(Database& replication) {
  const Database::Values identity = replication.Execute("IDENTIFY_SYSTEM").at(0);
  system_id_ = identity.at(0).value_or("");
  timeline_.id = std::stol(identity.at(1).value_or("1"));
  const std::string file = HistoryFileOf(replication, timeline_.id);
  for (const std::string_view line : absl::StrSplit(file, '\n')) {
    const std::vector<std::string> words = absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    int64_t id = 0;
    if (words.size() < 2 || !absl::SimpleAtoi(words[0], &id)) continue;  // A comment, or a blank line.
    const Lsn end = ParseLsn(words[1]);
    earlier_[id] = {timeline_.start, end};
    timeline_.start = end;
  }
}

std::optional<MirrorPosition> LogHistory::Continuation(const MirrorPosition& position) const {
  if (position.timeline == timeline_) return position;
  const auto found = earlier_.find(position.timeline.id);
  if (found == earlier_.end() || found->second.start != position.timeline.start) return std::nullopt;
  const Lsn fork = found->second.end;
  if (position.wal.lsn <= fork) return position;
  if (position.changed >= fork) return std::nullopt;
  return MirrorPosition{{fork}, position.timeline, {fork}, position.changed};
}

}  // namespace meltrun::ingest::postgres
