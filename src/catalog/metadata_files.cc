#include "catalog/metadata_files.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "base/compression.h"
#include "base/error.h"
#include "base/random.h"

namespace meltrun::catalog {
namespace {

constexpr std::string_view kSuffix = ".metadata.json";
constexpr std::string_view kHintName = "version-hint.text";

std::string_view NameOf(std::string_view location) { return location.substr(location.rfind('/') + 1); }

TableVersion ParseVersion(const std::string& location, std::string_view file) {
  return {location,
          At(location, [&] { return std::make_shared<const iceberg::TableMetadata>(iceberg::ParseMetadata(file)); })};
}

// Other engines commit through a catalog without moving the hint. meltrun does move it, so a later file with a new
// snapshot of meltrun's is from a commit that did not land.
std::string Newest(storage::ObjectStore& store, const std::string& hinted, std::vector<std::string> files) {
  std::erase_if(files, [&](const std::string& file) { return VersionNumber(file) <= VersionNumber(hinted); });
  if (files.empty()) return hinted;
  std::ranges::sort(files, std::greater(), VersionNumber);
  const iceberg::MetadataPtr known = ReadVersion(store, hinted).metadata;
  const auto is_ours = [](const auto& entry) { return entry.first.starts_with("meltrun."); };
  for (const std::string& file : files) {
    const iceberg::MetadataPtr later = ReadVersion(store, file).metadata;
    const iceberg::Snapshot* snapshot = later->current_snapshot();
    const bool strayed = snapshot != nullptr && !known->snapshots.contains(snapshot->id) &&
                         std::ranges::any_of(snapshot->summary, is_ours);
    if (later->uuid == known->uuid && !strayed) return file;
  }
  return hinted;
}

}  // namespace

int64_t VersionNumber(std::string_view location) {
  const std::string_view name = absl::StripPrefix(NameOf(location), "v");
  int64_t number = -1;
  std::from_chars(name.begin(), name.end(), number);
  return number;
}

std::string NextMetadataLocation(const std::string& folder, std::string_view base_location) {
  return fmt::format("{}/{:05}-{}{}", folder, VersionNumber(base_location) + 1, RandomUuid(), kSuffix);
}

TableVersion ReadVersion(storage::ObjectStore& store, const std::string& metadata_location) {
  return ParseVersion(metadata_location, std::string_view(*store.Read(metadata_location)));
}

StoredView ReadView(storage::ObjectStore& store, const std::string& metadata_location) {
  const BufferPtr file = store.Read(metadata_location);
  return {metadata_location,
          At(metadata_location, [&] { return iceberg::ParseViewMetadata(std::string_view(*file)); })};
}

MetadataCopyPtr MetadataCopy::Of(std::string location, std::string_view bytes) {
  std::string compressed = Compress(Codec::kZstd, bytes, 1);
  compressed.shrink_to_fit();
  return std::make_shared<MetadataCopy>(std::move(location), std::move(compressed));
}

Catalog::Loader LoaderOfCopies(const std::vector<TableName>& names,
                               const std::function<MetadataCopyPtr(const TableName&)>& read,
                               Catalog::Loader otherwise) {
  const auto copies = std::make_shared<std::map<TableName, MetadataCopyPtr>>();
  for (const TableName& name : names) copies->try_emplace(name);
  ForEachWaiting(names.size(), [&](size_t i) {
    try {
      copies->at(names[i]) = read(names[i]);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kOutage) throw;  // Otherwise one broken table would hold up all others.
    }
  });
  return [copies, otherwise = std::move(otherwise)](
             const TableName& name, const std::optional<TableVersion>& known) -> std::optional<TableVersion> {
    const auto found = copies->find(name);
    if (found == copies->end() || !found->second) return otherwise(name, known);
    const auto& [location, compressed] = *found->second;
    if (known && known->metadata_location == location) return known;
    return ParseVersion(location, Decompress(Codec::kZstd, compressed));
  };
}

bool IsMetadataFile(std::string_view location) { return absl::StripSuffix(location, ".gz").ends_with(kSuffix); }

std::string VersionHintLocation(const iceberg::TableMetadata& table) {
  return fmt::format("{}/{}", table.MetadataFolder(), kHintName);
}

std::string FindMetadataFile(storage::ObjectStore& store, std::string_view location) {
  if (IsMetadataFile(location)) return std::string(location);
  const std::string table_location(absl::StripSuffix(location, "/"));
  std::string hint;
  std::vector<std::string> candidates;
  for (const auto& [file, modified_ms, size_bytes] : store.List(table_location + "/metadata")) {
    if (NameOf(file) == kHintName) hint = absl::StripAsciiWhitespace(std::string_view(*store.Read(file)));
    if (IsMetadataFile(file) && !NameOf(file).starts_with('.')) candidates.push_back(file);
  }
  if (candidates.empty()) {
    throw Error(fmt::format("{} is not an Iceberg table", table_location),
                "Give a table's name, the folder that holds its metadata folder, or a metadata file.",
                ErrorKind::kNotFound);
  }
  for (const std::string& file : candidates) {
    const std::string_view name = NameOf(file);
    if (name == hint || name.starts_with(hint + ".") || name.starts_with("v" + hint + "."))
      return Newest(store, file, candidates);
  }
  return std::ranges::max(candidates, {}, VersionNumber);
}

TableVersion WriteVersion(storage::ObjectStore& store, const TableUpdate& update) {
  const auto next = std::make_shared<iceberg::TableMetadata>(update.next);
  if (update.base) {
    auto& log = next->metadata_log;
    log.push_back({update.base->metadata->last_updated_ms, update.base->metadata_location});
    const int64_t kept = std::max<int64_t>(1, next->IntegerProperty("write.metadata.previous-versions-max", 100));
    if (std::ssize(log) > kept) log.erase(log.begin(), log.end() - kept);
  }
  const std::string location =
      NextMetadataLocation(next->MetadataFolder(), update.base ? update.base->metadata_location : "");
  store.Put(location, iceberg::SerializeMetadata(*next));
  return {location, next};
}

void TidyAfterCommit(storage::ObjectStore& store, const TableUpdate& update, const TableVersion& version,
                     const std::function<bool(const std::string& location)>& is_in_use) {
  const iceberg::TableMetadata& table = *version.metadata;
  try {
    store.Put(VersionHintLocation(table), absl::StripSuffix(NameOf(version.metadata_location), kSuffix));
    if (!table.BooleanProperty("write.metadata.delete-after-commit.enabled", false)) return;
    for (const auto& [time, location] : update.next.metadata_log) {
      if (!std::ranges::contains(table.metadata_log, location, &iceberg::MetadataLogEntry::location) &&
          !is_in_use(location))
        store.Delete(location);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the commit stands, and the next one renews the hint.
  }
}

}  // namespace meltrun::catalog
