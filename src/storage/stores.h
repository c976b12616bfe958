#pragma once

#include "storage/local_store.h"
#include "storage/s3_client.h"

// The registry of stores. A location's scheme, like the "s3" of "s3://bucket/key", chooses its store. To support
// another scheme, add an entry to the table in stores.cc.
namespace meltrun::storage {

// Whether `location` is a plain path or a file: URI.
bool IsLocal(std::string_view location);
// Whether `location` has the scheme of a supported object store. An unknown scheme is neither local nor remote.
bool IsRemote(std::string_view location);
// The error for a location that is neither local nor remote. It lists the supported schemes.
Error UnknownScheme(std::string_view location);

// The one spelling of `location`, by which locations can be compared: absolute, with its store's main scheme, and
// without a trailing slash. A local path may be relative. Throws for an unknown scheme.
std::string CanonicalLocation(std::string_view location);

// An ObjectStore that sends each call to the store for the location's scheme, and throws for an unknown scheme.
// All requests are metered. Constructing it does no I/O.
class Stores final : public ObjectStore {
 public:
  // `memory_bytes` is the process's budget, by which uploads size their parts.
  Stores(Properties properties, Clock& clock, int64_t memory_bytes);

  S3Client& s3_client() { return s3_client_; }
  int64_t upload_part_bytes() const { return upload_part_bytes_; }

  BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) override {
    return For(location).ReadRange(location, offset, length);
  }
  FileTail ReadTail(const std::string& location, int64_t length) override {
    return For(location).ReadTail(location, length);
  }
  std::unique_ptr<OutputFile> Create(const std::string& location) override { return For(location).Create(location); }
  std::vector<ObjectInfo> ListSome(const std::string& folder, const ListRange& range) override {
    return For(folder).ListSome(folder, range);
  }
  ThreadPool* RequestPool(const std::string& location) override { return For(location).RequestPool(location); }
  void DeleteAll(const std::vector<std::string>& locations) override;

 private:
  ObjectStore& For(const std::string& location);

  S3Client s3_client_;
  int64_t upload_part_bytes_;
  std::vector<std::unique_ptr<ObjectStore>> stores_;  // One for each entry of the table in stores.cc, in its order.
};

}  // namespace meltrun::storage
