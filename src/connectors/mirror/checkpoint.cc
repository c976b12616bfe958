#include "connectors/mirror/checkpoint.h"

#include "connectors/mirror/staging_branch.h"
#include "table/commit/positions.h"

namespace meltrun::ingest::mirror {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KeyRange, from, to, bytes)

Checkpoint Checkpoint::FromJson(const Json& json) {
  return {{json.at("offset"), json.at("position")},
          json.at("read-until"),
          json.at("remaining"),
          json.at("bytes"),
          json.at("rows"),
          json.at("has-changes"),
          json.at("can-resume"),
          PropertiesIn(json, "description")};
}

Json Checkpoint::ToJson() const {
  std::vector<KeyRange> joined;
  for (const KeyRange& range : remaining) {
    if (joined.empty() || joined.back().to != range.from) {
      joined.push_back(range);
    } else {
      joined.back().to = range.to;
      joined.back().bytes += range.bytes;
    }
  }
  return {{"offset", applied.offset},   {"position", applied.stored}, {"read-until", read_until},
          {"remaining", joined},        {"bytes", total_bytes},       {"rows", rows},
          {"has-changes", has_changes}, {"can-resume", can_resume},   {"description", description}};
}

std::optional<StagedCopy> StagedCopy::In(const table::Table& table) {
  if (!table.exists() || !table.metadata().refs.contains(kStagingBranch)) return std::nullopt;
  StagingBranch branch(table, /*resumes=*/true);
  const Json stored = StoredPositions(branch.table())[Checkpoint::kKey];
  if (stored.is_null() || stored.at("can-resume") == false) return std::nullopt;
  return StagedCopy{Checkpoint::FromJson(stored), branch.table().metadata().schema().row};
}

}  // namespace meltrun::ingest::mirror
