#include "storage/cached_store.h"

#include <absl/cleanup/cleanup.h>

#include "base/units.h"
#include "storage/stores.h"

namespace meltrun::storage {

BufferPtr CachedStore::ReadCachedRange(const std::string& location, const CacheTag& tag, int64_t offset,
                                       int64_t length) {
  if (!IsCacheable(location, tag)) return ReadRange(location, offset, length);
  RequirePossible(location, offset, length);
  DataCache::Entry entry(cache_, KeyOf(location, tag), tag.fills_cache);
  return ReadThrough(entry, location, {offset, length});
}

FileTail CachedStore::ReadCachedTail(const std::string& location, const CacheTag& tag, int64_t length) {
  if (!IsCacheable(location, tag)) return ReadTail(location, length);
  DataCache::Entry entry(cache_, KeyOf(location, tag), tag.fills_cache);
  if (const std::optional<int64_t> size = entry.file_size()) {
    length = std::min(length, *size);
    return {ReadThrough(entry, location, {*size - length, length}), *size};
  }
  FileTail tail = ReadTail(location, length);
  entry.Add(tail.file_size - tail.bytes->size(), std::string_view(*tail.bytes), /*ends_file=*/true);
  return tail;
}

void CachedStore::DeleteAll(const std::vector<std::string>& locations) {
  // The store goes first, or a reader could cache a file again. If it fails, it may still have deleted some.
  const absl::Cleanup remove_cached = [&] {
    for (const std::string& location : locations) {
      if (IsRemote(location)) cache_.RemoveFile(location);
    }
  };
  ForwardingStore::DeleteAll(locations);
}

bool CachedStore::IsCacheable(const std::string& location, const CacheTag& tag) const {
  return cache_.bytes_max() > 0 && !tag.table_uuid.empty() && IsRemote(location);
}

DataCache::Key CachedStore::KeyOf(const std::string& location, const CacheTag& tag) const {
  return {location, tag.table_uuid, endpoint_of_(location) + "\n" + tag.version};
}

BufferPtr CachedStore::ReadThrough(DataCache::Entry& entry, const std::string& location, Extent wanted) {
  const auto fetch = [&](Extent extent) {
    BufferPtr bytes = ReadRange(location, extent.offset, extent.length);
    entry.Add(extent.offset, std::string_view(*bytes), /*ends_file=*/false);
    return bytes;
  };
  // A length can come from a damaged footer, so a large buffer is allocated only for bytes that are known to exist.
  const bool is_plausible = wanted.length <= 16 * kMiB || wanted.end() <= entry.file_size().value_or(0);
  if (!is_plausible || !entry.Overlaps(wanted)) return fetch(wanted);
  BufferPtr bytes = Unwrap(arrow::AllocateBuffer(wanted.length));
  const std::span into(bytes->mutable_data_as<char>(), wanted.length);
  if (const Extent missing = entry.CopyTo(wanted.offset, into); missing.length > 0)
    std::ranges::copy(std::string_view(*fetch(missing)), into.subspan(missing.offset - wanted.offset).begin());
  return bytes;
}

}  // namespace meltrun::storage
