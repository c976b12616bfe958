#include "table/index/coverage.h"

#include <absl/container/flat_hash_map.h>

#include <deque>

#include "base/ahead.h"
#include "table/index/definition.h"

namespace meltrun::table {

using namespace iceberg;

Coverage Coverage::Of(const Table& table, const Field& column, const std::vector<FilePtr>& files, bool uses_cache) {
  storage::ObjectStore& store = table.environment().store;
  std::deque<Ahead<std::optional<Sidecar>>> opened;
  for (const storage::ObjectInfo& listed : store.List(IndexFolder(table.metadata(), column.id))) {
    if (!listed.location.ends_with(kSidecarSuffix)) continue;
    const storage::CacheTag tag{uses_cache ? table.metadata().uuid : "",
                                fmt::format("{} {}", listed.modified_ms, listed.size_bytes)};
    opened.emplace_back(store.RequestPool(listed.location),
                        [&store, listed, tag] { return Sidecar::Open(store, listed.location, tag); });
  }
  Coverage coverage;
  std::vector<Sidecar> sidecars;
  for (auto& opening : opened) {
    if (std::optional<Sidecar>& sidecar = opening.Get()) sidecars.push_back(*std::move(sidecar));
  }
  // Of those that describe one file, every process takes the same.
  std::ranges::stable_sort(sidecars, std::greater(), &Sidecar::size_bytes);

  std::vector<Key> ids;
  absl::flat_hash_map<Key, FilePtr> unserved;
  for (const FilePtr& file : files) unserved[ids.emplace_back(IndexedFileId(table.metadata(), column, *file))] = file;
  for (Sidecar& sidecar : sidecars) {
    Part part{std::move(sidecar)};
    for (const auto& [index, described] : std::views::enumerate(part.sidecar.files())) {
      if (const auto served = unserved.extract(described.id))
        part.rows += (part.files[index] = served.mapped())->record_count;
    }
    if (!part.files.empty()) coverage.parts.push_back(std::move(part));
  }
  std::ranges::stable_sort(coverage.parts, {}, &Part::rows);
  for (const Key& id : ids) {
    if (const auto left = unserved.extract(id)) coverage.unindexed.push_back(left.mapped());
  }
  return coverage;
}

}  // namespace meltrun::table
