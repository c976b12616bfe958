#pragma once

#include <functional>
#include <mutex>
#include <set>

#include "storage/object_store.h"

namespace meltrun::storage {

// A store for work that may be abandoned. Its destructor deletes every file that was written through it and not kept.
// `before_read` is called before each read, and can cancel the work by throwing.
class StagingStore final : public ForwardingStore {
 public:
  explicit StagingStore(
      ObjectStore& inner, std::function<void()> before_read = [] {})
      : ForwardingStore(inner), before_read_(std::move(before_read)) {}
  ~StagingStore() override {
    try {
      DeleteAll({staged_.begin(), staged_.end()});
    } catch (...) {  // NOLINT(bugprone-empty-catch): they stay as orphans.
    }
  }

  BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) override {
    before_read_();
    return ForwardingStore::ReadRange(location, offset, length);
  }
  FileTail ReadTail(const std::string& location, int64_t length) override {
    before_read_();
    return ForwardingStore::ReadTail(location, length);
  }
  BufferPtr ReadCachedRange(const std::string& location, const CacheTag& tag, int64_t offset, int64_t length) override {
    before_read_();
    return inner().ReadCachedRange(location, tag, offset, length);
  }
  FileTail ReadCachedTail(const std::string& location, const CacheTag& tag, int64_t length) override {
    before_read_();
    return inner().ReadCachedTail(location, tag, length);
  }
  std::unique_ptr<OutputFile> Create(const std::string& location) override {
    Adopt(location);
    return ForwardingStore::Create(location);
  }

  // Treats a file as staged, though it may have been written by another process.
  void Adopt(const std::string& location) {
    const std::scoped_lock lock(mutex_);
    staged_.insert(location);
  }
  // Deletes staged files now.
  void Discard(const std::vector<std::string>& locations) {
    DeleteAll(locations);
    for (const std::string& location : locations) Keep(location);
  }
  // KeepAll and Keep save files from deletion, as is needed once a commit may refer to them.
  void KeepAll() {
    const std::scoped_lock lock(mutex_);
    staged_.clear();
  }
  void Keep(const std::string& location) {
    const std::scoped_lock lock(mutex_);
    staged_.erase(location);
  }

 private:
  std::function<void()> before_read_;
  std::mutex mutex_;
  std::set<std::string> staged_;
};

}  // namespace meltrun::storage
