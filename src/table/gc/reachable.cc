#include "table/gc/reachable.h"

#include <absl/container/flat_hash_map.h>

#include "base/hash.h"
#include "catalog/metadata_files.h"
#include "storage/stores.h"
#include "table/commit/positions.h"

namespace meltrun::table {
namespace {

using iceberg::Manifest;
using iceberg::Snapshot;

uint64_t HashOfLocation(const std::string& location) {
  std::string path = storage::CanonicalLocation(location);
  // Hadoop's clients drop a doubled slash from a key that the metadata records with it.
  path.erase(std::ranges::unique(path, [](char a, char b) { return a == '/' && b == '/'; }).begin(), path.end());
  return Hash64(path);
}

// Returns the statistics files of one snapshot, or of all snapshots if `snapshot_id` is nullopt.
std::vector<std::string> StatisticsFiles(const iceberg::TableMetadata& table, std::optional<int64_t> snapshot_id) {
  std::vector<std::string> files;
  for (const char* kind : iceberg::kStatisticsMembers) {
    for (const Json& entry : table.others.value(kind, Json())) {
      if (!snapshot_id || entry.at("snapshot-id") == *snapshot_id) files.push_back(entry.at("statistics-path"));
    }
  }
  return files;
}

// Returns the snapshot's manifest list and positions file.
std::vector<std::string> FilesNamedBy(const Snapshot& snapshot) {
  std::vector<std::string> files;
  if (!snapshot.manifest_list.empty()) files.push_back(snapshot.manifest_list);
  if (const auto positions = PositionsFile(snapshot.summary)) files.push_back(*positions);
  return files;
}

std::set<std::string> FilesOfManifest(const Manifest& manifest, const Table::Entries& entries) {
  std::set<std::string> files = {manifest.path};
  for (const auto& [status, file] : *entries) {
    if (status != iceberg::EntryStatus::kDeleted) files.insert(file->path);
  }
  return files;
}

template <class Read>
auto EmptyIfNotFound(Read read) -> decltype(read()) {
  try {
    return read();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) throw;
    return {};
  }
}

}  // namespace

void Reachability::Update(const Table& table, const iceberg::TableMetadata& version) {
  absl::flat_hash_map<std::string, uint64_t> hashed;  // Resolving a local path takes system calls.
  const auto hashes_of = [&](const auto& locations) {
    std::vector<uint64_t> hashes;
    for (const std::string& location : locations) {
      const auto [known, is_new] = hashed.try_emplace(location);
      hashes.push_back(is_new ? known->second = HashOfLocation(location) : known->second);
    }
    return std::make_shared<const std::vector<uint64_t>>(std::move(hashes));
  };

  const Table walker(table.environment(), table.name(), table.version());  // A copy, to preserve the table's cache.
  for (const Snapshot* snapshot : version.SnapshotsInOrder()) {
    if (of_snapshot_.contains(snapshot->id)) continue;
    const std::vector<Manifest> manifests = walker.Manifests(snapshot);
    std::vector<Manifest> unseen = manifests;
    std::erase_if(unseen, [&](const Manifest& manifest) { return of_manifest_.contains(manifest.path); });
    for (const auto& [manifest, entries] : std::views::zip(unseen, walker.EntriesOf(unseen)))
      of_manifest_[manifest.path] = hashes_of(FilesOfManifest(manifest, entries));
    std::vector<Hashes> parts = {hashes_of(FilesNamedBy(*snapshot))};
    for (const Manifest& manifest : manifests) parts.push_back(of_manifest_.at(manifest.path));
    of_snapshot_[snapshot->id] = std::move(parts);
  }
  std::erase_if(of_snapshot_, [&](const auto& known) { return !version.snapshots.contains(known.first); });
  // A use count of 1 means that no remaining snapshot has the manifest.
  std::erase_if(of_manifest_, [](const auto& known) { return known.second.use_count() == 1; });

  std::set<Hashes> parts = {hashes_of(FilesOfMetadata(table, version))};
  for (const auto& [id, own] : of_snapshot_) parts.insert_range(own);
  all_.clear();
  for (const Hashes& part : parts) all_.insert(part->begin(), part->end());
}

bool Reachability::Reaches(const std::string& location) const { return all_.contains(HashOfLocation(location)); }

std::set<std::string> FilesOfSnapshots(const Table& table, std::span<const Snapshot* const> snapshots,
                                       const Reachability& kept) {
  const Table walker(table.environment(), table.name(), table.version());
  std::set<std::string> files;
  for (const Snapshot* snapshot : snapshots) {
    files.insert_range(FilesNamedBy(*snapshot));
    files.insert_range(StatisticsFiles(table.metadata(), snapshot->id));
    for (const Manifest& manifest : EmptyIfNotFound([&] { return walker.Manifests(snapshot); })) {
      if (!files.insert(manifest.path).second || kept.Reaches(manifest.path)) continue;
      files.merge(EmptyIfNotFound([&] { return FilesOfManifest(manifest, walker.EntriesOf({manifest})[0]); }));
    }
  }
  std::erase_if(files, [&](const std::string& file) { return kept.Reaches(file); });
  return files;
}

std::set<std::string> FilesOfMetadata(const Table& table, const iceberg::TableMetadata& version) {
  std::set<std::string> files = {table.metadata_location(), catalog::VersionHintLocation(version)};
  for (const iceberg::MetadataLogEntry& earlier : version.metadata_log) files.insert(earlier.location);
  files.insert_range(StatisticsFiles(version, std::nullopt));
  if (const auto positions = PositionsFile(version.properties)) files.insert(*positions);
  return files;
}

}  // namespace meltrun::table
