#include "base/file.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/random.h"

namespace meltrun {
namespace {

template <class Call>
auto Uninterrupted(std::string_view action, const std::filesystem::path& path, Call call) {
  while (true) {
    const auto result = call();
    if (result >= 0) return result;
    if (errno != EINTR) throw Error::System(action, path.native());
  }
}

}  // namespace

File::File(std::filesystem::path path, int open_flags)
    : descriptor_(Uninterrupted("open", path, [&] { return open(path.c_str(), open_flags | O_CLOEXEC, 0666); })),
      path_(std::move(path)) {}

File File::StandardInput() {
  const std::filesystem::path name = "standard input";
  return {Uninterrupted("open", name, [] { return dup(STDIN_FILENO); }), name};
}

File File::Temporary(const std::filesystem::path& folder) {
  CreateFolders(folder);
  File file(folder / (RandomUuid() + ".tmp"), O_RDWR | O_CREAT | O_EXCL);
  unlink(file.path().c_str());
  return file;
}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

size_t File::ReadSome(std::span<char> into) {
  return Uninterrupted("read", path_, [&] { return read(descriptor_, into.data(), into.size()); });
}

size_t File::ReadAt(int64_t offset, std::span<char> into) {
  ssize_t filled = 0;
  while (filled < std::ssize(into)) {
    const ssize_t count = Uninterrupted(
        "read", path_, [&] { return pread(descriptor_, &into[filled], into.size() - filled, offset + filled); });
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

bool File::AwaitInput(Millis timeout) {
  pollfd request{.fd = descriptor_, .events = POLLIN};
  const auto timeout_ms = static_cast<int>(std::clamp<int64_t>(timeout.count(), 0, 3'600'000));
  return Uninterrupted("read", path_, [&] { return poll(&request, 1, timeout_ms); }) > 0;
}

void File::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    bytes.remove_prefix(Uninterrupted("write", path_, [&] { return write(descriptor_, bytes.data(), bytes.size()); }));
  }
}

void File::Seek(int64_t offset) {
  Uninterrupted("seek in", path_, [&] { return lseek(descriptor_, offset, SEEK_SET); });
}

void File::Sync() {
  Uninterrupted("sync", path_, [&] { return fsync(descriptor_); });
}

struct stat File::Status() const {
  struct stat status{};
  Uninterrupted("examine", path_, [&] { return fstat(descriptor_, &status); });
  return status;
}

int64_t File::Size() const { return Status().st_size; }

bool File::IsRegular() const { return S_ISREG(Status().st_mode); }

void CreateFolders(const std::filesystem::path& folder) {
  if (std::error_code ignored; std::filesystem::is_directory(folder, ignored)) return;
  const std::filesystem::path parent = std::filesystem::absolute(folder).parent_path();
  CreateFolders(parent);
  if (mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) throw Error::System("create the folder", folder.native());
  SyncFolder(parent);
}

void SyncFolder(const std::filesystem::path& folder) { File(folder, O_RDONLY | O_DIRECTORY).Sync(); }

std::filesystem::path PrivateFolderIn(const std::filesystem::path& shared) {
  std::error_code ignored;
  std::filesystem::create_directories(shared, ignored);
  std::filesystem::path folder = shared / fmt::format("meltrun-user-{}", geteuid());
  mkdir(folder.c_str(), S_IRWXU);
  struct stat found{};
  if (lstat(folder.c_str(), &found) != 0 || (found.st_uid == geteuid() && (found.st_mode & S_IRWXO) == 0))
    return folder;
  folder += "-" + RandomUuid();  // Another user has taken the name.
  mkdir(folder.c_str(), S_IRWXU);
  return folder;
}

}  // namespace meltrun
