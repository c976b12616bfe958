#pragma once

#include "storage/object_store.h"

namespace meltrun::storage {

// Counts every request and byte in the calling thread's meter (base/meter.h).
class MeteredStore final : public ForwardingStore {
 public:
  using ForwardingStore::ForwardingStore;

  BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) override;
  FileTail ReadTail(const std::string& location, int64_t length) override;
  std::unique_ptr<OutputFile> Create(const std::string& location) override;
  std::vector<ObjectInfo> ListSome(const std::string& folder, const ListRange& range) override;
  void DeleteAll(const std::vector<std::string>& locations) override;
};

}  // namespace meltrun::storage
