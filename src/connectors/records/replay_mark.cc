#include "connectors/records/replay_mark.h"

namespace meltrun::ingest {
namespace {

constexpr const char* kReplayProperty = "meltrun.replayed-rejects";

}  // namespace

ReplayMark ReplayMark::In(const Properties& properties) {
  if (!properties.contains(kReplayProperty)) return {};
  const Json stored = VersionedProperty(properties, kReplayProperty);
  ReplayMark mark{stored.at("number"), stored.at("until")};
  for (const Json& range : stored.at("ranges")) {
    const StreamLabel stream{range.at(0), range.at(1)};
    mark.ranges.emplace_back(RejectId{stream, range.at(2), range.at(3)}, RejectId{stream, range.at(4), range.at(5)});
  }
  return mark;
}

void ReplayMark::Store(Properties& properties) const {
  Json list = Json::array();
  for (const auto& [first, last] : ranges)
    list.push_back(
        {first.stream.name, first.stream.partition, first.offset, first.rejected_us, last.offset, last.rejected_us});
  properties[kReplayProperty] = JsonText({{"version", 1}, {"number", number}, {"until", until_us}, {"ranges", list}});
}

bool ReplayMark::Covers(const RejectId& id) const {
  const auto range = std::ranges::lower_bound(ranges, id, {}, &std::pair<RejectId, RejectId>::second);
  return range != ranges.end() && range->first <= id && id.rejected_us <= until_us;
}

}  // namespace meltrun::ingest
