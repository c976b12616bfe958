#pragma once

#include <map>
#include <ranges>

#include "storage/object_store.h"

namespace meltrun::storage {

// Rewrites the prefixes of locations, for a table that was copied elsewhere but whose metadata names the old place.
struct Relocation {
  std::map<std::string, std::string, std::less<>> new_by_old;

  // Returns where `location` is now. If several prefixes match, the longest wins.
  std::string operator()(std::string_view location) const {
    for (const auto& [old_prefix, new_prefix] : new_by_old | std::views::reverse) {
      if (!location.starts_with(old_prefix)) continue;
      const bool lost_slash = old_prefix.ends_with('/') && !new_prefix.ends_with('/');
      return new_prefix + std::string(location.substr(old_prefix.size() - (lost_slash ? 1 : 0)));
    }
    return std::string(location);
  }
};

// Applies a Relocation to reads. Writes, listings and deletes are passed on unchanged.
class RelocatedStore final : public ForwardingStore {
 public:
  RelocatedStore(ObjectStore& inner, Relocation relocation)
      : ForwardingStore(inner), relocation_(std::move(relocation)) {}

  BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) override {
    return ForwardingStore::ReadRange(relocation_(location), offset, length);
  }
  FileTail ReadTail(const std::string& location, int64_t length) override {
    return ForwardingStore::ReadTail(relocation_(location), length);
  }
  BufferPtr ReadCachedRange(const std::string& location, const CacheTag& tag, int64_t offset, int64_t length) override {
    return inner().ReadCachedRange(relocation_(location), tag, offset, length);
  }
  FileTail ReadCachedTail(const std::string& location, const CacheTag& tag, int64_t length) override {
    return inner().ReadCachedTail(relocation_(location), tag, length);
  }
  ThreadPool* RequestPool(const std::string& location) override {
    return ForwardingStore::RequestPool(relocation_(location));
  }

 private:
  Relocation relocation_;
};

}  // namespace meltrun::storage
