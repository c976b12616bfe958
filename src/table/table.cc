#include "table/table.h"

#include <fmt/format.h>

#include "base/text.h"
#include "table/cache_tags.h"

namespace meltrun::table {

using iceberg::Manifest;

Error NoSuchTable(catalog::Catalog& catalog, const catalog::TableName& name) {
  if (catalog.HasView(name))
    return Error(fmt::format("{} is a view, and not a table", name.ToString()),
                 "Read it with SELECT in meltrun sql, or remove it there with DROP VIEW.", ErrorKind::kNotFound);
  std::vector<std::string> known;
  bool is_complete = true;
  for (const catalog::TableName& other : catalog.VisibleTables([&](const Error&) { is_complete = false; }))
    known.push_back(other.ToString());
  return Error(fmt::format("there is no table {}", name.ToString()),
               known.empty() && is_complete
                   ? "This catalog has no tables. Check --warehouse, or create one with meltrun ingest."
                   : SuggestAmong(name.ToString(), known, "tables"),
               ErrorKind::kNotFound);
}

Table::Table(const Environment& environment, const catalog::TableName& name)
    : Table(environment, name, environment.catalog.Load(name, std::nullopt)) {
  if (!exists()) throw NoSuchTable(environment.catalog, name);
}

const iceberg::TableMetadata& Table::metadata() const {
  if (!version_) FailInvariant(std::source_location::current());
  return *version_->metadata;
}

bool Table::IsRemote() const {
  const std::string place = exists() ? metadata_location() : environment_.catalog.NewTableLocation(name_);
  return place.empty() || environment_.store.RequestPool(place) != nullptr;  // Only a server chooses the place.
}

bool Table::Refresh() {
  auto current = environment_.catalog.Load(name_, version_);
  if (version_ && (!current || current->metadata->uuid != metadata().uuid)) {
    throw Error(fmt::format("table {} was dropped while in use", name_.ToString()), "Run the command again.");
  }
  const bool moved = current && (!version_ || current->metadata_location != version_->metadata_location);
  version_ = std::move(current);
  return moved;
}

std::vector<Manifest> Table::Manifests(const iceberg::Snapshot* snapshot) const {
  if (snapshot == nullptr) return {};
  if (snapshot->manifest_list.empty()) {
    std::vector<Manifest> inlined;
    for (const std::string& path : snapshot->manifests) inlined.push_back({.path = path, .snapshot_id = snapshot->id});
    return inlined;
  }
  const std::scoped_lock lock(cache_mutex_);
  if (listed_location_ == snapshot->manifest_list) return listed_;
  const BufferPtr file = ReadMetadata(snapshot->manifest_list, snapshot->id);
  listed_ = At(snapshot->manifest_list, [&] { return iceberg::ReadManifestList(file, snapshot->summary); });
  listed_location_ = snapshot->manifest_list;
  decltype(entries_) still_listed;
  for (const Manifest& manifest : listed_)
    still_listed.insert(entries_.extract({manifest.path, manifest.first_row_id}));
  entries_ = std::move(still_listed);
  return listed_;
}

std::vector<Table::Entries> Table::EntriesOf(const std::vector<Manifest>& manifests) const {
  const std::scoped_lock lock(cache_mutex_);
  std::vector<Entries> entries;
  std::vector<size_t> unread;
  for (const Manifest& manifest : manifests) {
    entries.push_back(entries_[{manifest.path, manifest.first_row_id}]);
    if (!entries.back()) unread.push_back(entries.size() - 1);
  }
  if (unread.empty()) return entries;
  environment_.PoolFor(manifests[0].path).ForEach(unread.size(), [&](size_t i) {
    entries[unread[i]] = ReadEntries(manifests[unread[i]]);
  });
  for (const size_t i : unread) entries_[{manifests[i].path, manifests[i].first_row_id}] = entries[i];
  return entries;
}

void Table::RememberWritten(std::map<std::string, BufferPtr> files) const {
  const std::scoped_lock lock(cache_mutex_);
  written_ = std::move(files);
}

// Reads a manifest or a manifest list that `snapshot_id` added. The caller holds `cache_mutex_`.
BufferPtr Table::ReadMetadata(const std::string& location, int64_t snapshot_id) const {
  const auto written = written_.find(location);
  if (written != written_.end()) return written->second;
  return environment_.store.ReadCachedTail(location, CacheTagOf(metadata(), snapshot_id), INT64_MAX).bytes;
}

Table::Entries Table::ReadEntries(const Manifest& manifest) const {
  const BufferPtr file = ReadMetadata(manifest.path, manifest.snapshot_id);
  return At(manifest.path, [&] {
    if (manifest.key_metadata) throw Error("encrypted tables are not supported");
    auto entries = iceberg::ReadManifest(file, manifest, metadata());
    // An Avro file that is cut between two blocks looks whole.
    const int64_t listed = manifest.added.files.value_or(0) + manifest.existing.files.value_or(0);
    if (file->size() < manifest.length && std::ssize(entries) < listed + manifest.deleted.files.value_or(0)) {
      throw Error("the manifest is cut off");
    }
    return std::make_shared<const std::vector<iceberg::ManifestEntry>>(std::move(entries));
  });
}

}  // namespace meltrun::table
