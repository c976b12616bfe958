#pragma once

#include <functional>

#include "storage/data_cache.h"
#include "storage/object_store.h"

namespace meltrun::storage {

// Answers the tagged reads of remote files from a DataCache, and asks `inner` for the rest in at most one request.
// Local files are left to the operating system's cache.
class CachedStore final : public ForwardingStore {
 public:
  // Names the server that has a location, since two servers can have the same bucket.
  using EndpointOf = std::function<std::string(const std::string& location)>;

  // With a `bytes_max` of 0 no read uses the cache, but deleted files still leave it.
  CachedStore(ObjectStore& inner, const std::filesystem::path& cache_folder, int64_t bytes_max, EndpointOf endpoint_of)
      : ForwardingStore(inner), cache_(cache_folder, bytes_max), endpoint_of_(std::move(endpoint_of)) {}

  BufferPtr ReadCachedRange(const std::string& location, const CacheTag& tag, int64_t offset, int64_t length) override;
  FileTail ReadCachedTail(const std::string& location, const CacheTag& tag, int64_t length) override;
  void DeleteAll(const std::vector<std::string>& locations) override;

 private:
  bool IsCacheable(const std::string& location, const CacheTag& tag) const;
  DataCache::Key KeyOf(const std::string& location, const CacheTag& tag) const;
  BufferPtr ReadThrough(DataCache::Entry& entry, const std::string& location, Extent wanted);

  DataCache cache_;
  EndpointOf endpoint_of_;
};

}  // namespace meltrun::storage
