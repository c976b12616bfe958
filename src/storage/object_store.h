#pragma once

#include <fmt/format.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/arrow.h"
#include "base/error.h"
#include "base/thread_pool.h"

namespace meltrun::storage {

// A file that is being written. Readers see nothing of it until Close.
class OutputFile {
 public:
  // Destroying a file that was not closed discards it.
  virtual ~OutputFile() = default;
  virtual void Write(std::string_view bytes) = 0;
  // Once this returns, the file survives a power cut.
  virtual void Close() = 0;
};

// The last bytes of a file, and the size of the whole file.
struct FileTail {
  BufferPtr bytes;
  int64_t file_size = 0;
};

// One file in the listing of a folder.
struct ObjectInfo {
  std::string location;
  int64_t modified_ms = 0;  // Since 1970.
  int64_t size_bytes = 0;
};

// Limits a listing to the first `count` files whose locations sort after `after`.
struct ListRange {
  std::string after;
  size_t count = SIZE_MAX;
};

// Says which file a reader expects at a location, so that a cache can answer the read. Two files that have had the same
// location must differ in `table_uuid` or `version`. A read without a `table_uuid` always goes to the store.
struct CacheTag {
  std::string table_uuid;
  std::string version;
  bool fills_cache = true;  // If false, the read uses what is cached, but adds nothing and marks nothing as used.
};

// Reads and writes files by their absolute locations, like "s3://bucket/key" or "file:///a/b". Safe for concurrent use.
// Reading an absent file throws ErrorKind::kNotFound.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  // Returns exactly `length` bytes, or throws.
  virtual BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) = 0;
  // Returns the last `length` bytes, or the whole file if it is shorter. It also gives the file's size, which manifests
  // can get wrong.
  virtual FileTail ReadTail(const std::string& location, int64_t length) = 0;
  // ReadRange and ReadTail for a table's immutable files, which a cache may answer.
  virtual BufferPtr ReadCachedRange(const std::string& location, const CacheTag& /*tag*/, int64_t offset,
                                    int64_t length) {
    return ReadRange(location, offset, length);
  }
  virtual FileTail ReadCachedTail(const std::string& location, const CacheTag& /*tag*/, int64_t length) {
    return ReadTail(location, length);
  }
  // Starts a file, which appears atomically when it is closed, and replaces any other at that location.
  virtual std::unique_ptr<OutputFile> Create(const std::string& location) = 0;
  // Lists the files under a folder, at any depth, sorted by location.
  virtual std::vector<ObjectInfo> ListSome(const std::string& folder, const ListRange& range) = 0;
  // Deleting an absent file is not an error.
  virtual void DeleteAll(const std::vector<std::string>& locations) = 0;
  // A pool for making requests for `location` early and in parallel. Null if its store is too fast to need that.
  virtual ThreadPool* RequestPool(const std::string& /*location*/) { return nullptr; }

  std::vector<ObjectInfo> List(const std::string& folder) { return ListSome(folder, {}); }
  void Delete(const std::string& location) { DeleteAll({location}); }
  BufferPtr Read(const std::string& location) { return ReadTail(location, INT64_MAX).bytes; }

  void Put(const std::string& location, std::string_view bytes) {
    const auto file = Create(location);
    file->Write(bytes);
    file->Close();
  }
};

// The error for a file that ends before the bytes that were asked for.
inline Error CutOff(std::string_view location, int64_t offset, int64_t length) {
  return Error(fmt::format("{} is cut off: it lacks the {} bytes at offset {}", location, length, offset));
}

// Throws CutOff if a byte range, taken from a file's own metadata, is negative or overflows.
inline void RequirePossible(std::string_view location, int64_t offset, int64_t length) {
  if (offset < 0 || length < 0 || length > INT64_MAX - offset) throw CutOff(location, offset, length);
}

// The base of wrappers: it passes every call on to `inner`, and a wrapper overrides what it changes. Cached reads
// become plain ones, so that none gets past a wrapper unseen. A wrapper that keeps the cache overrides those too.
class ForwardingStore : public ObjectStore {
 public:
  explicit ForwardingStore(ObjectStore& inner) : inner_(inner) {}

  BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) override {
    return inner_.ReadRange(location, offset, length);
  }
  FileTail ReadTail(const std::string& location, int64_t length) override { return inner_.ReadTail(location, length); }
  std::unique_ptr<OutputFile> Create(const std::string& location) override { return inner_.Create(location); }
  std::vector<ObjectInfo> ListSome(const std::string& folder, const ListRange& range) override {
    return inner_.ListSome(folder, range);
  }
  void DeleteAll(const std::vector<std::string>& locations) override { inner_.DeleteAll(locations); }
  ThreadPool* RequestPool(const std::string& location) override { return inner_.RequestPool(location); }

 protected:
  ObjectStore& inner() const { return inner_; }

 private:
  ObjectStore& inner_;
};

}  // namespace meltrun::storage
