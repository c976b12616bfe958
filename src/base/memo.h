#pragma once

#include <algorithm>
#include <deque>
#include <mutex>

namespace meltrun {

// A small thread-safe cache for the results of an expensive pure function. The oldest entry is evicted first.
template <class Key, class Value>
class Memo {
 public:
  // Returns the value cached for `key`, calling `make` under the lock if there is none.
  template <class Make>
  Value Get(const Key& key, Make make) {
    constexpr size_t kRememberedMax = 32;
    const std::scoped_lock lock(mutex_);
    if (const auto known = std::ranges::find(known_, key, &Entry::first); known != known_.end()) return known->second;
    if (known_.size() == kRememberedMax) known_.pop_back();
    return known_.emplace_front(key, make()).second;
  }

 private:
  using Entry = std::pair<Key, Value>;

  std::mutex mutex_;
  std::deque<Entry> known_;
};

}  // namespace meltrun
