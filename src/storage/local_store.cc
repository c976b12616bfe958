#include "storage/local_store.h"

#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/random.h"
#include "storage/stores.h"

namespace meltrun::storage {
namespace {

class LocalOutput final : public OutputFile {
 public:
  explicit LocalOutput(const std::filesystem::path& path)
      : path_(path), draft_(path.parent_path() / ("." + RandomUuid() + ".tmp"), O_WRONLY | O_CREAT | O_EXCL) {}
  ~LocalOutput() override {
    if (!closed_) unlink(draft_.path().c_str());
  }

  void Write(std::string_view bytes) override { draft_.Write(bytes); }

  void Close() override {
    draft_.Sync();
    if (rename(draft_.path().c_str(), path_.c_str()) != 0) throw Error::System("create", path_.native());
    closed_ = true;
    SyncFolder(path_.parent_path());
  }

 private:
  std::filesystem::path path_;
  File draft_;
  bool closed_ = false;
};

BufferPtr ReadExactly(File& file, int64_t offset, int64_t length) {
  // The size is checked first so that a damaged length allocates nothing.
  if (offset >= 0 && length >= 0 && length <= file.Size() - offset) {
    BufferPtr buffer = Unwrap(arrow::AllocateBuffer(length));
    const std::span into(buffer->mutable_data_as<char>(), length);
    if (file.ReadAt(offset, into) == into.size()) return buffer;
  }
  throw CutOff(file.path().native(), offset, length);
}

}  // namespace

std::filesystem::path LocalPath(std::string_view location) {
  if (absl::ConsumePrefix(&location, "file://") || absl::ConsumePrefix(&location, "file:")) return location;
  if (IsRemote(location)) throw Error(fmt::format("{} is not on the local disk", location), "Give a local path.");
  if (!IsLocal(location)) throw UnknownScheme(location);
  return location;
}

std::string LocalLocation(const std::filesystem::path& path) {
  const std::string absolute = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  return fmt::format("file://{}", absl::StripSuffix(absolute, "/"));
}

BufferPtr LocalStore::ReadRange(const std::string& location, int64_t offset, int64_t length) {
  File file(LocalPath(location), O_RDONLY);
  return ReadExactly(file, offset, length);
}

FileTail LocalStore::ReadTail(const std::string& location, int64_t length) {
  File file(LocalPath(location), O_RDONLY);
  const int64_t size = file.Size();
  length = std::min(length, size);
  return {ReadExactly(file, size - length, length), size};
}

std::unique_ptr<OutputFile> LocalStore::Create(const std::string& location) {
  const std::filesystem::path path = LocalPath(location);
  CreateFolders(path.parent_path());
  return std::make_unique<LocalOutput>(path);
}

std::vector<ObjectInfo> LocalStore::ListSome(const std::string& folder, const ListRange& range) {
  const std::filesystem::path root = LocalPath(folder);
  std::vector<ObjectInfo> files;
  if (!std::filesystem::is_directory(root)) return files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
    std::error_code vanished;
    const auto modified = std::chrono::file_clock::to_sys(entry.last_write_time(vanished));
    if (vanished || entry.is_directory(vanished)) continue;
    files.push_back({folder + "/" + entry.path().lexically_relative(root).native(),
                     std::chrono::floor<Millis>(modified).time_since_epoch().count(),
                     static_cast<int64_t>(entry.file_size(vanished))});
  }
  std::erase_if(files, [&](const ObjectInfo& file) { return file.location <= range.after; });
  std::ranges::sort(files, {}, &ObjectInfo::location);
  files.resize(std::min(files.size(), range.count));
  return files;
}

void LocalStore::DeleteAll(const std::vector<std::string>& locations) {
  for (const std::string& location : locations) {
    const std::filesystem::path path = LocalPath(location);
    if (unlink(path.c_str()) != 0 && errno != ENOENT) throw Error::System("delete", path.native());
  }
}

}  // namespace meltrun::storage
