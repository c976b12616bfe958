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
  // A scratch file with no name, which goes when it is closed or the process dies.
  static File Temporary(const std::filesystem::path& folder);

  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}
  File& operator=(File&& other) noexcept;
  ~File();

  // Reads what is there now, at least one byte; 0 means the end.
  size_t ReadSome(std::span<char> into);
  // Fills `into` unless the file ends first, and returns how much it read.
  size_t ReadAt(int64_t offset, std::span<char> into);
  // Whether ReadSome would return within `patience`.
  bool AwaitInput(Millis patience);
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

// Creates what is missing of `folder`, durably.
void CreateFolders(const std::filesystem::path& folder);
void SyncFolder(const std::filesystem::path& folder);

}  // namespace meltrun
