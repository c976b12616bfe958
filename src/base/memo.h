#pragma once

#include <algorithm>
#include <deque>
#include <mutex>

namespace meltrun {

// The last few results of a function that is costly and pure. Threads may share it.
template <class Key, class Value>
class Memo {
 public:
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
