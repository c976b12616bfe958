#include "storage/cached_store.h"

#include "base/units.h"

namespace meltrun::storage {
namespace {

int64_t BytesHeldFor(const Tail& answer) { return answer.bytes->size() + kKiB; }

}  // namespace

BufferPtr CachedStore::ReadRange(const std::string& location, int64_t offset, int64_t length) {
  const auto read = [&] { return Tail{ForwardingStore::ReadRange(location, offset, length)}; };
  // Larger ones are columns, which would push out all that is worth keeping.
  return (length <= 256 * kKiB ? Remembered({location, offset, length}, read) : read()).bytes;
}

Tail CachedStore::ReadTail(const std::string& location, int64_t length) {
  return Remembered({location, std::nullopt, length}, [&] { return ForwardingStore::ReadTail(location, length); });
}

Tail CachedStore::Remembered(const Request& request, const std::function<Tail()>& read) {
  if (RequestPool(std::get<std::string>(request)) == nullptr) return read();
  std::unique_lock lock(mutex_);
  if (const auto place = places_.find(request); place != places_.end()) {
    answers_.splice(answers_.begin(), answers_, place->second);
    return place->second->second;
  }
  lock.unlock();
  Tail answer = read();
  lock.lock();
  if (places_.contains(request)) return answer;
  places_[request] = answers_.emplace(answers_.begin(), request, answer);
  for (bytes_ += BytesHeldFor(answer); bytes_ > bytes_max_; answers_.pop_back()) {
    bytes_ -= BytesHeldFor(answers_.back().second);
    places_.erase(answers_.back().first);
  }
  return answer;
}

}  // namespace meltrun::storage
