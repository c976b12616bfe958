#include "table/commit/positions.h"

#include <fmt/format.h>

#include "base/compression.h"
#include "base/error.h"
#include "base/random.h"

namespace meltrun::table {
namespace {

constexpr const char* kPositionsKey = "meltrun.positions";
constexpr int kVersion = 1;
// Every metadata file repeats every snapshot's summary, so the positions of a folder of many files go in a file.
constexpr size_t kInlineBytesMax = 4096;

Json Parse(const std::string& text) {
  const Json stored = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (stored.is_object() && stored.value("version", 0) == kVersion) return stored;
  throw Error(fmt::format("{} in the table's metadata is not in a form that this version knows", kPositionsKey),
              "Upgrade meltrun to the version that last wrote this table.");
}

Positions SourcesIn(const Json& stored, storage::ObjectStore& store) {
  const auto location = OptionalMember<std::string>(stored, "file");
  if (!location) return stored.at("sources");
  const BufferPtr file = store.Read(*location);
  // Json::parse would take time in the square of their number.
  return At(*location, [&] { return ParseJson(Decompress(Codec::kGzip, std::string_view(*file))).get<Positions>(); });
}

void CopyToProperty(const iceberg::Snapshot& snapshot, iceberg::TableMetadata& table) {
  Json stored = Parse(snapshot.summary.at(kPositionsKey));
  stored.update({{"snapshot-id", snapshot.id}, {"sequence-number", snapshot.sequence_number}});
  table.properties[kPositionsKey] = stored.dump();
}

}  // namespace

Positions StoredPositions(const Table& table) {
  if (!table.exists()) return {};
  const iceberg::TableMetadata& metadata = table.metadata();
  storage::ObjectStore& store = table.environment().store;
  const std::vector<const iceberg::Snapshot*> ancestry = metadata.Ancestry();
  for (const iceberg::Snapshot* snapshot : ancestry) {
    if (const auto found = snapshot->summary.find(kPositionsKey); found != snapshot->summary.end()) {
      return SourcesIn(Parse(found->second), store);
    }
  }
  if (ancestry.empty() || !metadata.properties.contains(kPositionsKey)) return {};

  // The commit that wrote the property is not among the ancestors. Either it expired from the old end of their chain,
  // or it was rolled back.
  const Json last = Parse(metadata.Property(kPositionsKey));
  const iceberg::Snapshot& oldest = *ancestry.back();
  const bool chain_spans_it = oldest.sequence_number <= last.at("sequence-number").get<int64_t>();
  if (chain_spans_it && !oldest.parent_id) return {};  // The whole history is here, and none of it is meltrun's.
  if (!chain_spans_it && metadata.FindSnapshot(last.at("snapshot-id")) == nullptr) return SourcesIn(last, store);
  throw Error("the table was rolled back, and the snapshots that say how far its sources had been read have expired",
              fmt::format("Roll it forward again, or remove its property {} to read every source from the start.",
                          kPositionsKey));
}

Positions PositionsAt(const Table& table, const iceberg::Snapshot& snapshot) {
  const auto then = std::make_shared<iceberg::TableMetadata>(table.metadata());
  then->refs["main"].snapshot_id = snapshot.id;
  return StoredPositions({table.environment(), table.name(), {{"", then}}});
}

void StorePositions(storage::ObjectStore& store, const Positions& positions, iceberg::Snapshot& snapshot,
                    Change& change) {
  iceberg::TableMetadata& table = change.metadata;
  if (positions.empty() && !table.properties.contains(kPositionsKey)) return;
  Json stored = {{"version", kVersion}};
  if (const std::string text = Json(positions).dump(); text.size() <= kInlineBytesMax) {
    stored["sources"] = positions;
  } else {
    const std::string location = fmt::format("{}/{}.json.gz", PositionsFolder(table), RandomUuid());
    store.Put(location, Compress(Codec::kGzip, text));
    change.transient.insert(location);
    stored["file"] = location;
  }
  snapshot.summary[kPositionsKey] = stored.dump();
  CopyToProperty(snapshot, table);
}

void RenewPositionsProperty(const Table& table, iceberg::TableMetadata& next) {
  for (const iceberg::Snapshot* snapshot : table.metadata().Ancestry()) {
    if (snapshot->summary.contains(kPositionsKey)) return CopyToProperty(*snapshot, next);
  }
  if (StoredPositions(table).empty()) next.properties.erase(kPositionsKey);
}

std::optional<std::string> PositionsFile(const Properties& holder) {
  if (!holder.contains(kPositionsKey)) return std::nullopt;
  return OptionalMember<std::string>(Parse(holder.at(kPositionsKey)), "file");
}

std::string PositionsFolder(const iceberg::TableMetadata& table) { return table.location + "/_meltrun/positions"; }

}  // namespace meltrun::table
