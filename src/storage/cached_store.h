#pragma once

#include <list>
#include <map>
#include <mutex>

#include "storage/object_store.h"

namespace meltrun::storage {

// An in-memory LRU cache of small reads from remote stores: manifests, footers, deletion vectors and small files. Local
// files are left to the operating system's cache. Use it only for files that never change, like a table's.
class CachedStore final : public ForwardingStore {
 public:
  CachedStore(ObjectStore& inner, int64_t bytes_max) : ForwardingStore(inner), bytes_max_(bytes_max) {}

  BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) override;
  FileTail ReadTail(const std::string& location, int64_t length) override;

 private:
  // Location, offset and length. A read of a file's tail has no offset.
  using Key = std::tuple<std::string, std::optional<int64_t>, int64_t>;
  using Entries = std::list<std::pair<Key, FileTail>>;

  FileTail ReadThroughCache(const Key& key, const std::function<FileTail()>& read);

  const int64_t bytes_max_;
  std::mutex mutex_;
  int64_t bytes_ = 0;
  Entries entries_;  // The most recently used comes first.
  std::map<Key, Entries::iterator> index_;
};

}  // namespace meltrun::storage
