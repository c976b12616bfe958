#pragma once

#include <mutex>
#include <set>
#include <stop_token>

#include "optimize/admission.h"
#include "storage/object_store.h"

namespace meltrun::optimize {

// The store of work that may be given up. Once told to stop, its reads fail, which ends any task within a row group.
// When it goes, it deletes what was written through it and not kept.
class StagingStore final : public storage::ForwardingStore {
 public:
  StagingStore(ObjectStore& inner, std::stop_token stop) : ForwardingStore(inner), stop_(std::move(stop)) {}
  ~StagingStore() override {
    try {
      DeleteAll({staged_.begin(), staged_.end()});
    } catch (...) {  // NOLINT(bugprone-empty-catch): they stay as orphans.
    }
  }

  BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) override {
    RequireRunning(stop_);
    return ForwardingStore::ReadRange(location, offset, length);
  }
  storage::Tail ReadTail(const std::string& location, int64_t length) override {
    RequireRunning(stop_);
    return ForwardingStore::ReadTail(location, length);
  }
  std::unique_ptr<storage::OutputFile> Create(const std::string& location) override {
    {
      const std::scoped_lock lock(mutex_);
      staged_.insert(location);
    }
    return ForwardingStore::Create(location);
  }

  void Keep(const std::string& location) {
    const std::scoped_lock lock(mutex_);
    staged_.erase(location);
  }

 private:
  std::stop_token stop_;
  std::mutex mutex_;
  std::set<std::string> staged_;
};

}  // namespace meltrun::optimize
