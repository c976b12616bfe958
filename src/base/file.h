#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <utility>

#include "base/clock.h"

namespace meltrun {

// An open local file or pipe. Every failure throws an Error that names its path.
class File {
 public:
  File(std::filesystem::path path, int open_flags);
  static File StandardInput();
  // Creates an unlinked temporary file in `folder`. Its space is freed when it is closed or the process dies.
  static File Temporary(const std::filesystem::path& folder);

  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}
  File& operator=(File&& other) noexcept;
  ~File();

  // Waits for at least one byte, reads what is available, and returns the number of bytes read: 0 at the end of the
  // file.
  size_t ReadSome(std::span<char> into);
  // Reads from `offset` until `into` is full or the file ends, and returns the number of bytes read.
  size_t ReadAt(int64_t offset, std::span<char> into);
  // Waits up to `timeout` for input, and returns whether ReadSome can now be called without blocking.
  bool AwaitInput(Millis timeout);
  void Write(std::string_view bytes);
  void Seek(int64_t offset);
  void Sync();

  struct stat Status() const;
  int64_t Size() const;
  bool IsRegular() const;
  int descriptor() const { return descriptor_; }
  const std::filesystem::path& path() const { return path_; }

 private:
  File(int descriptor, std::filesystem::path path) : descriptor_(descriptor), path_(std::move(path)) {}

  int descriptor_;
  std::filesystem::path path_;
};

// Creates `folder` and any missing parents, and syncs each new entry to disk.
void CreateFolders(const std::filesystem::path& folder);
// Makes the creation, renaming and removal of the entries of `folder` durable.
void SyncFolder(const std::filesystem::path& folder);
// Returns a folder within `shared` that only this user can enter. A failure to create it is left for its user to find.
std::filesystem::path PrivateFolderIn(const std::filesystem::path& shared);

}  // namespace meltrun
