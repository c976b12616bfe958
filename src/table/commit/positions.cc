#include "table/commit/positions.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include "avro/container.h"
#include "base/compression.h"
#include "base/error.h"
#include "table/commit/snapshot_writer.h"
#include "table/lineage.h"
#include "table/read/plan.h"

namespace meltrun::table {
namespace {

using iceberg::Snapshot;
using iceberg::TableMetadata;

constexpr const char* kPositionsKey = "meltrun.positions";
// The id of a snapshot for which the user has declared the property's positions right.
constexpr const char* kValidAtKey = "meltrun.positions.valid-at";
constexpr int kPlainVersion = 1;
constexpr int kPackedVersion = 2;
// Every metadata file repeats the summary of every snapshot, but has the property only once.
constexpr size_t kSummaryBytesMax = 512;
constexpr size_t kPlainPropertyBytesMax = 4096;

// The result is text, as properties and some readers of Avro headers need.
std::string Pack(const std::string& json) { return absl::Base64Escape(Compress(Codec::kZstd, json)); }

Positions Unpack(const std::string& packed) {
  return At(kPositionsKey, [&] {
    std::string compressed;
    if (!absl::Base64Unescape(packed, &compressed)) throw Error("the text is not base64");
    return ParseJson(Decompress(Codec::kZstd, compressed)).get<Positions>();
  });
}

// The entry of a snapshot's summary, or the property.
std::optional<Json> PositionsEntry(const Properties& holder) {
  const auto text = holder.find(kPositionsKey);
  if (text == holder.end()) return std::nullopt;
  Json entry = Json::parse(text->second, nullptr, /*allow_exceptions=*/false);
  const int version = entry.is_object() ? entry.value("version", 0) : 0;
  if (version == kPlainVersion || version == kPackedVersion) return entry;
  throw Error(fmt::format("{} in the table's metadata is not in a form that this version knows", kPositionsKey),
              "Upgrade meltrun to the version that last wrote this table.");
}

// Empty if the file is gone.
std::optional<Positions> ReadPositionsFile(storage::ObjectStore& store, const std::string& location) try {
  const BufferPtr file = store.Read(location);
  return At(location, [&] { return ParseJson(Decompress(Codec::kGzip, std::string_view(*file))).get<Positions>(); });
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kNotFound) throw;
  return std::nullopt;
}

// Positions as they are written: as JSON while that is short, and otherwise packed.
class EncodedPositions {
 public:
  explicit EncodedPositions(const Positions& positions) : sources_(positions) {
    const std::string text = sources_.dump();
    if (text.size() > kSummaryBytesMax) packed_ = Pack(text);
    is_property_plain_ = text.size() <= kPlainPropertyBytesMax;
  }

  void AddToSnapshot(Change& change) const {
    change.summary[kPositionsKey] = (packed_.empty() ? Plain() : Json{{"version", kPackedVersion}}).dump();
    if (!packed_.empty()) change.manifest_list_header[kPositionsKey] = packed_;
  }

  // They are the positions of the snapshot with this id and sequence number.
  void SetProperty(TableMetadata& table, int64_t snapshot_id, int64_t sequence_number) const {
    Json entry = is_property_plain_ ? Plain() : Json{{"version", kPackedVersion}, {"packed", packed_}};
    entry.update({{"snapshot-id", snapshot_id}, {"sequence-number", sequence_number}});
    table.properties[kPositionsKey] = entry.dump();
  }

 private:
  Json Plain() const { return {{"version", kPlainVersion}, {"sources", sources_}}; }

  Json sources_;
  std::string packed_;
  bool is_property_plain_ = true;
};

// Finds the positions of one snapshot, which are those of its nearest ancestor that has any.
class PositionsSearch {
 public:
  explicit PositionsSearch(const Table& table)
      : table_(table), property_(PositionsEntry(table.metadata().properties)) {}

  Positions From(const Snapshot& start) const {
    if (property_) return WithProperty(start, *property_);
    const TableMetadata& metadata = table_.metadata();
    try {
      for (const Snapshot* snapshot = &start; snapshot != nullptr; snapshot = RetainedParent(metadata, *snapshot)) {
        if (const auto entry = PositionsEntry(snapshot->summary)) return Decode(*entry, *snapshot);
      }
    } catch (const LostPositions&) {  // NOLINT(bugprone-empty-catch): removing the property accepts the loss.
    }
    return {};
  }

 private:
  static const Snapshot* RetainedParent(const TableMetadata& metadata, const Snapshot& child) {
    const Snapshot* parent = child.parent_id ? metadata.FindSnapshot(*child.parent_id) : nullptr;
    // Format version 1 has no sequence numbers, and no positions. This also ends a cycle in damaged metadata.
    return parent != nullptr && parent->sequence_number < child.sequence_number ? parent : nullptr;
  }

  // The property counts only if its snapshot is an ancestor, since another engine may have rolled the table back.
  Positions WithProperty(const Snapshot& start, const Json& property) const {
    const int64_t owner_id = property.at("snapshot-id");
    const int64_t owner_sequence_number = property.at("sequence-number");
    const std::string valid_at = table_.metadata().Property(kValidAtKey);
    Lineage lineage(table_);
    const Snapshot* oldest = &start;
    for (const Snapshot* snapshot = &start; snapshot != nullptr; snapshot = lineage.ParentOf(*snapshot)) {
      oldest = snapshot;
      if (snapshot->id == owner_id || std::to_string(snapshot->id) == valid_at) return Decode(property, start);
      if (const auto entry = PositionsEntry(snapshot->summary)) return Decode(*entry, *snapshot);
      if (snapshot->parent_id == owner_id) return Decode(property, start);
      if (snapshot->sequence_number <= 1) return {};  // All of the history is other engines'.
    }
    const bool has_skipped_owner = oldest->sequence_number <= owner_sequence_number + (oldest->parent_id ? 1 : 0);
    if (has_skipped_owner) throw RolledBack();
    if (HasFileFrom(start, owner_sequence_number)) return Decode(property, start);
    throw Unproven(start);
  }

  // A file has the sequence number of the snapshot that added it, or of the one that its rewrite read.
  bool HasFileFrom(const Snapshot& snapshot, int64_t sequence_number) const {
    const LiveFiles files = ListFiles(table_, &snapshot);
    const auto has_number = [&](const iceberg::FilePtr& file) {
      return file->file_sequence_number == sequence_number || file->sequence_number == sequence_number;
    };
    return std::ranges::any_of(files.data, has_number) || std::ranges::any_of(files.deletes, has_number);
  }

  // `snapshot` matters only if `entry` is from its summary.
  Positions Decode(const Json& entry, const Snapshot& snapshot) const {
    storage::ObjectStore& store = table_.environment().store;
    if (const Json* sources = FindMember(entry, "sources")) return *sources;
    if (const auto packed = OptionalMember<std::string>(entry, "packed")) return Unpack(*packed);
    if (const auto location = OptionalMember<std::string>(entry, "file")) {
      if (auto positions = ReadPositionsFile(store, *location)) return *std::move(positions);
      throw Lost(fmt::format("{} has been deleted, and it said how far the sources of {} had been read", *location,
                             table_.name().ToString()),
                 "Restore that file.");
    }
    if (!table_.metadata().snapshots.contains(snapshot.id)) throw RolledBack();
    const avro::ContainerReader list(store.Read(snapshot.manifest_list));
    if (!list.metadata().contains(kPositionsKey)) throw RolledBack();  // A tool that copies tables rewrites the list.
    return Unpack(list.metadata().at(kPositionsKey));
  }

  LostPositions RolledBack() const {
    return Lost(fmt::format("{} was rolled back, and the snapshots that say how far its sources had been read have "
                            "expired",
                            table_.name().ToString()),
                "Roll it forward again.");
  }

  LostPositions Unproven(const Snapshot& snapshot) const {
    return Lost(fmt::format("other engines have expired the history of {} since meltrun last wrote it, so nothing "
                            "shows whether it was rolled back or replaced meanwhile",
                            table_.name().ToString()),
                fmt::format("If it was not, go on from the stored positions with: meltrun table set {} {}={}",
                            table_.name().ToString(), kValidAtKey, snapshot.id));
  }

  // As kNotFound, so that callers try a later version of the table, whose commit may have deleted what is missed here.
  LostPositions Lost(const std::string& message, const std::string& remedy) const {
    const std::string afresh = fmt::format(
        "Otherwise, for a Kafka pipeline, say where to go on with meltrun pipeline seek. Or read every source from its "
        "start, which repeats the rows of a table without a key: meltrun table set {} --unset {}",
        table_.name().ToString(), kPositionsKey);
    return LostPositions(message, remedy + "\n" + afresh, ErrorKind::kNotFound);
  }

  const Table& table_;
  std::optional<Json> property_;
};

}  // namespace

Positions StoredPositions(const Table& table) {
  const Snapshot* current = table.current_snapshot();
  return current == nullptr ? Positions() : PositionsAt(table, *current);
}

Positions PositionsAt(const Table& table, const Snapshot& snapshot) { return PositionsSearch(table).From(snapshot); }

std::optional<Positions> PositionsUnlessLost(const Table& table) try {
  return StoredPositions(table);
} catch (const LostPositions&) {
  return std::nullopt;
}

Snapshot WriteSnapshotWithPositions(const Table& table, Change& change, const Positions& positions) {
  if (positions.empty() && !change.metadata.properties.contains(kPositionsKey)) return WriteSnapshot(table, change);
  const EncodedPositions encoded(positions);
  encoded.AddToSnapshot(change);
  Snapshot snapshot = WriteSnapshot(table, change);
  encoded.SetProperty(change.metadata, snapshot.id, snapshot.sequence_number);
  change.metadata.properties.erase(kValidAtKey);
  return snapshot;
}

void KeepPositions(const Table& table, TableMetadata& next) {
  const std::vector<const Snapshot*> kept = next.Ancestry();
  const auto has_positions = [](const Snapshot* snapshot) { return snapshot->summary.contains(kPositionsKey); };
  if (kept.empty() || std::ranges::any_of(kept, has_positions)) return;
  const std::optional<Positions> positions = PositionsUnlessLost(table);
  if (!positions) return;
  next.properties.erase(kPositionsKey);
  next.properties.erase(kValidAtKey);
  if (!positions->empty())
    EncodedPositions(*positions).SetProperty(next, kept.back()->id, kept.back()->sequence_number);
}

std::optional<std::string> PositionsFile(const Properties& holder) {
  const auto text = holder.find(kPositionsKey);
  if (text == holder.end() || !text->second.contains(R"("file")")) return std::nullopt;  // Saves parsing it.
  return PositionsEntry(holder).and_then([](const Json& entry) { return OptionalMember<std::string>(entry, "file"); });
}

std::string PositionsFolder(const TableMetadata& table) { return table.location + "/_meltrun/positions"; }

bool AbsorbPositionsFile(storage::ObjectStore& store, TableMetadata& table) {
  const std::optional<Positions> positions =
      PositionsFile(table.properties).and_then([&](const std::string& file) { return ReadPositionsFile(store, file); });
  if (!positions) return false;
  const Json entry = Json::parse(table.Property(kPositionsKey));
  EncodedPositions(*positions).SetProperty(table, entry.at("snapshot-id"), entry.at("sequence-number"));
  return true;
}

}  // namespace meltrun::table
