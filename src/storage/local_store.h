#pragma once

#include <filesystem>

#include "storage/object_store.h"

namespace meltrun::storage {

// The path of a local location: "/a/b", "a/b", "file:/a/b" or "file:///a/b". Throws for any other scheme.
std::filesystem::path LocalPath(std::string_view location);
// The location of a path that may be relative, like "file:///a/b". Symbolic links are resolved.
std::string LocalLocation(const std::filesystem::path& path);

// The local file system. A file is written under a temporary name, synced, and renamed.
class LocalStore final : public ObjectStore {
 public:
  BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) override;
  FileTail ReadTail(const std::string& location, int64_t length) override;
  std::unique_ptr<OutputFile> Create(const std::string& location) override;
  std::vector<ObjectInfo> ListSome(const std::string& folder, const ListRange& range) override;
  void DeleteAll(const std::vector<std::string>& locations) override;
};

}  // namespace meltrun::storage
