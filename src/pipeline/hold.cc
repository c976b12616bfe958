#include "pipeline/hold.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace meltrun::ingest {
namespace {

constexpr std::array<std::string_view, 3> kHoldStates = {"copying", "stalled", "stopped"};

}  // namespace

std::optional<Hold::Progress> Hold::Progress::In(const Properties& properties) {
  if (!properties.contains(kProgressProperty)) return std::nullopt;
  const Json json = VersionedProperty(properties, kProgressProperty);
  return Progress{json.at("rows"), json.at("share"), OptionalMember<int64_t>(json, "end-ms")};
}

void Hold::Progress::Store(Properties& properties) const {
  properties[kProgressProperty] =
      Json{{"version", 1}, {"rows", rows}, {"share", share}, {"end-ms", expected_end_ms}}.dump();
}

Hold Hold::FromJson(const Json& json) {
  const auto* const state = std::ranges::find(kHoldStates, json.value("state", ""));
  return {state == kHoldStates.end() ? Kind::kStopped : static_cast<Kind>(state - kHoldStates.begin()),
          json.value("reason", ""), json.value("remedy", ""), json.value("moment", kNoMoment)};
}

Json Hold::ToJson() const { return {{"state", state()}, {"reason", reason}, {"remedy", remedy}, {"moment", moment}}; }

std::string_view Hold::state() const { return kHoldStates.at(static_cast<size_t>(kind)); }

std::string Hold::ToString() const {
  if (kind != Kind::kCopying) return fmt::format("has {}, because {}", state(), reason);
  return fmt::format("is being copied{}, because {}",
                     progress ? fmt::format(" ({:.0f}% done)", 100 * progress->share) : "", reason);
}

void RemoveRefsOfMirror(iceberg::TableMetadata& table) {
  table.properties.erase(kProgressProperty);
  std::erase_if(table.refs,
                [](const auto& ref) { return ref.first == kStagingBranch || ref.first.starts_with(kMomentTagPrefix); });
}

}  // namespace meltrun::ingest
