#pragma once

#include "storage/object_store.h"
#include "storage/s3_client.h"

namespace meltrun::storage {

// S3, and the stores that speak its protocol. It needs no MeteredStore: one call may take many requests, so S3Client
// counts them.
class S3Store final : public ObjectStore {
 public:
  // Uploads have parts of `part_bytes`, unless a storage property gives another size.
  S3Store(S3Client& client, int64_t part_bytes) : client_(client), part_bytes_(part_bytes) {}

  BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) override;
  FileTail ReadTail(const std::string& location, int64_t length) override;
  std::unique_ptr<OutputFile> Create(const std::string& location) override;
  std::vector<ObjectInfo> ListSome(const std::string& folder, const ListRange& range) override;
  void DeleteAll(const std::vector<std::string>& locations) override;
  ThreadPool* RequestPool(const std::string&) override { return &requests_; }

 private:
  void DeleteOne(const std::string& location);
  void DeleteBatch(std::span<const std::string> locations);

  S3Client& client_;
  int64_t part_bytes_;
  ThreadPool requests_{16};
};

}  // namespace meltrun::storage
