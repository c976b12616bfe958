#include "table/commit/positions.h"

#include <fmt/format.h>

#include "base/error.h"

namespace meltrun::table {
namespace {

constexpr const char* kPositionsKey = "meltrun.positions";
constexpr int kVersion = 1;

Json Parse(const std::string& text) {
  const Json stored = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (stored.is_object() && stored.value("version", 0) == kVersion && stored.contains("sources")) return stored;
  throw Error(fmt::format("{} in the table's metadata is not in a form that this version knows", kPositionsKey),
              "Upgrade meltrun to the version that last wrote this table.");
}

}  // namespace

Positions StoredPositions(const iceberg::TableMetadata& table) {
  const std::vector<const iceberg::Snapshot*> ancestry = table.Ancestry();
  for (const iceberg::Snapshot* snapshot : ancestry) {
    if (const auto found = snapshot->summary.find(kPositionsKey); found != snapshot->summary.end()) {
      return Parse(found->second).at("sources");
    }
  }
  if (ancestry.empty() || !table.properties.contains(kPositionsKey)) return {};

  // The commit that wrote the property is not among the ancestors. Either it expired from the old end of their chain,
  // or it was rolled back.
  const Json last = Parse(table.Property(kPositionsKey));
  const iceberg::Snapshot& oldest = *ancestry.back();
  const bool chain_spans_it = oldest.sequence_number <= last.at("sequence-number").get<int64_t>();
  if (chain_spans_it && !oldest.parent_id) return {};  // The whole history is here, and none of it is meltrun's.
  if (!chain_spans_it && table.FindSnapshot(last.at("snapshot-id")) == nullptr) return last.at("sources");
  throw Error("the table was rolled back, and the snapshots that say how far its sources had been read have expired",
              fmt::format("Roll it forward again, or remove its property {} to read every source from the start.",
                          kPositionsKey));
}

void StorePositions(const Positions& positions, iceberg::Snapshot& snapshot, iceberg::TableMetadata& table) {
  if (positions.empty() && !table.properties.contains(kPositionsKey)) return;
  Json stored = {{"version", kVersion}, {"sources", positions}};
  snapshot.summary[kPositionsKey] = stored.dump();
  stored.update({{"snapshot-id", snapshot.id}, {"sequence-number", snapshot.sequence_number}});
  table.properties[kPositionsKey] = stored.dump();
}

}  // namespace meltrun::table
