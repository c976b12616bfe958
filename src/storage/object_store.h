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

class OutputFile {
 public:
  // Dropping a file that was not closed abandons it.
  virtual ~OutputFile() = default;
  virtual void Write(std::string_view bytes) = 0;
  // Once this returns, the file survives a power cut.
  virtual void Close() = 0;
};

struct Tail {
  BufferPtr bytes;
  int64_t file_size = 0;
};

struct Listed {
  std::string location;
  int64_t modified_ms = 0;  // Since 1970.
  int64_t size_bytes = 0;
};

// The first `count` files whose locations come after `after`.
struct ListRange {
  std::string after;
  size_t count = SIZE_MAX;
};

// Files by absolute location. Safe for concurrent use. Reading an absent file throws ErrorKind::kNotFound.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  // Exactly `length` bytes, or an error.
  virtual BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) = 0;
  // The last `length` bytes, or the whole file if it is shorter. It also tells the size, which manifests can get wrong.
  virtual Tail ReadTail(const std::string& location, int64_t length) = 0;
  // The file appears at once and whole when it is closed, and replaces any other of that name.
  virtual std::unique_ptr<OutputFile> Create(const std::string& location) = 0;
  // The files under a folder, at any depth, sorted.
  virtual std::vector<Listed> ListSome(const std::string& folder, const ListRange& range) = 0;
  // An absent file is no error.
  virtual void DeleteAll(const std::vector<std::string>& locations) = 0;
  // Threads to wait on, where requests are slow enough to be worth making ahead and side by side. Otherwise null.
  virtual ThreadPool* RequestPool(const std::string& /*location*/) { return nullptr; }

  std::vector<Listed> List(const std::string& folder) { return ListSome(folder, {}); }
  void Delete(const std::string& location) { DeleteAll({location}); }
  BufferPtr Read(const std::string& location) { return ReadTail(location, INT64_MAX).bytes; }

  void Put(const std::string& location, std::string_view bytes) {
    const auto file = Create(location);
    file->Write(bytes);
    file->Close();
  }
};

inline Error CutOff(std::string_view location, int64_t offset, int64_t length) {
  return Error(fmt::format("{} is cut off: it lacks the {} bytes at offset {}", location, length, offset));
}

// For an extent that a file's own metadata gave.
inline void RequirePossible(std::string_view location, int64_t offset, int64_t length) {
  if (offset < 0 || length < 0 || length > INT64_MAX - offset) throw CutOff(location, offset, length);
}

// Passes every call on. Wrappers override what they change.
class ForwardingStore : public ObjectStore {
 public:
  explicit ForwardingStore(ObjectStore& inner) : inner_(inner) {}

  BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) override {
    return inner_.ReadRange(location, offset, length);
  }
  Tail ReadTail(const std::string& location, int64_t length) override { return inner_.ReadTail(location, length); }
  std::unique_ptr<OutputFile> Create(const std::string& location) override { return inner_.Create(location); }
  std::vector<Listed> ListSome(const std::string& folder, const ListRange& range) override {
    return inner_.ListSome(folder, range);
  }
  void DeleteAll(const std::vector<std::string>& locations) override { inner_.DeleteAll(locations); }
  ThreadPool* RequestPool(const std::string& location) override { return inner_.RequestPool(location); }

 private:
  ObjectStore& inner_;
};

}  // namespace meltrun::storage
