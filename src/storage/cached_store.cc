#include "storage/cached_store.h"

#include "base/units.h"

namespace meltrun::storage {
namespace {

int64_t BytesHeldFor(const FileTail& answer) { return answer.bytes->size() + kKiB; }

}  // namespace

BufferPtr CachedStore::ReadRange(const std::string& location, int64_t offset, int64_t length) {
  const auto read = [&] { return FileTail{ForwardingStore::ReadRange(location, offset, length)}; };
  // Larger reads are column data, which would evict all that is worth keeping.
  return (length <= 256 * kKiB ? ReadThroughCache({location, offset, length}, read) : read()).bytes;
}

FileTail CachedStore::ReadTail(const std::string& location, int64_t length) {
  return ReadThroughCache({location, std::nullopt, length},
                          [&] { return ForwardingStore::ReadTail(location, length); });
}

FileTail CachedStore::ReadThroughCache(const Key& key, const std::function<FileTail()>& read) {
  if (RequestPool(std::get<std::string>(key)) == nullptr) return read();
  std::unique_lock lock(mutex_);
  if (const auto found = index_.find(key); found != index_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }
  lock.unlock();
  FileTail answer = read();
  lock.lock();
  if (index_.contains(key)) return answer;
  index_[key] = entries_.emplace(entries_.begin(), key, answer);
  for (bytes_ += BytesHeldFor(answer); bytes_ > bytes_max_; entries_.pop_back()) {
    bytes_ -= BytesHeldFor(entries_.back().second);
    index_.erase(entries_.back().first);
  }
  return answer;
}

}  // namespace meltrun::storage
