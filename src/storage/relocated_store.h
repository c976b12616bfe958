#pragma once

#include <map>
#include <ranges>

#include "storage/object_store.h"

namespace meltrun::storage {

// Reads a table that was copied elsewhere, and whose metadata still names the old place.
class RelocatedStore final : public ForwardingStore {
 public:
  using Prefixes = std::map<std::string, std::string, std::less<>>;

  RelocatedStore(ObjectStore& inner, Prefixes new_by_old)
      : ForwardingStore(inner), new_by_old_(std::move(new_by_old)) {}

  BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) override {
    return ForwardingStore::ReadRange(Relocated(location), offset, length);
  }
  Tail ReadTail(const std::string& location, int64_t length) override {
    return ForwardingStore::ReadTail(Relocated(location), length);
  }

 private:
  // Of two prefixes that match, the longer sorts later.
  std::string Relocated(const std::string& location) const {
    for (const auto& [old_prefix, new_prefix] : new_by_old_ | std::views::reverse) {
      if (!location.starts_with(old_prefix)) continue;
      const bool lost_slash = old_prefix.ends_with('/') && !new_prefix.ends_with('/');
      return new_prefix + location.substr(old_prefix.size() - (lost_slash ? 1 : 0));
    }
    return location;
  }

  Prefixes new_by_old_;
};

}  // namespace meltrun::storage
