#include "connectors/files/file_watcher.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/bytes.h"
#include "base/datetime.h"
#include "base/hash.h"
#include "storage/stores.h"

namespace meltrun::ingest {
namespace {

namespace fs = std::filesystem;
using std::chrono::steady_clock;

// A folder like _day=1 names a column, and so is not hidden.
bool IsHidden(std::string_view name) { return name.starts_with('.') || (name.starts_with('_') && !name.contains('=')); }

// inotify reports most changes, but not those made through a link or by another machine. Sweeps find those.
class LocalWatcher final : public FileWatcher {
 public:
  LocalWatcher(fs::path root, const std::string& warehouse, bool follows)
      : root_(std::move(root)),
        warehouse_(storage::IsRemote(warehouse) ? "" : warehouse),
        inotify_(follows && fs::is_directory(root_) ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1) {}
  LocalWatcher(const LocalWatcher&) = delete;
  ~LocalWatcher() override { close(inotify_); }

  std::vector<FoundFile> Poll() override {
    folders_seen_.clear();
    const std::set<fs::path> changed = TakeChangedPaths();
    const auto start = steady_clock::now();
    At(root_.native(), [&] {
      if (start < next_sweep_) {
        for (const fs::path& path : changed) ScanEntry(path);
        return;
      }
      watches_all_folders_ = inotify_ >= 0;
      Scan(root_);
      const int idle_factor = watches_all_folders_ ? 1000 : 20;
      next_sweep_ = start + std::max<steady_clock::duration>(Millis(watches_all_folders_ ? 1000 : 50),
                                                             idle_factor * (steady_clock::now() - start));
    });
    has_polled_ = true;
    return std::exchange(found_, {});
  }

  void SweepNext() override { next_sweep_ = {}; }

 private:
  std::set<fs::path> TakeChangedPaths() {
    std::set<fs::path> paths;
    std::array<char, 16384> buffer{};
    for (ssize_t size = 0; inotify_ >= 0 && (size = read(inotify_, buffer.data(), buffer.size())) > 0;) {
      for (std::string_view rest(buffer.data(), size); !rest.empty();) {
        const auto event = LoadLittle<inotify_event>(rest);
        if (event.len > 0) paths.insert(folder_of_[event.wd] / (rest.begin() + sizeof event));
        if (event.len == 0) next_sweep_ = {};  // Events were lost, or a folder has gone.
        if ((event.mask & IN_IGNORED) != 0) folder_of_.erase(event.wd);
        rest.remove_prefix(sizeof event + event.len);
      }
    }
    return paths;
  }

  void ScanEntry(const fs::path& path) {
    if (std::error_code ignored; !IsHidden(path.filename().native()) && !fs::equivalent(path, warehouse_, ignored))
      Scan(path);
  }

  void Scan(const fs::path& path) try {
    std::error_code ignored;  // Opening it gives the better message.
    if (!fs::is_directory(path, ignored))
      return found_.push_back({path, FileStamp::Of(File(path, O_RDONLY | O_NONBLOCK))});
    if (!folders_seen_.insert(fs::canonical(path)).second) return;
    const int watch = inotify_add_watch(inotify_, path.c_str(), IN_CREATE | IN_MODIFY | IN_MOVED_TO | IN_MOVE_SELF);
    watches_all_folders_ &= watch >= 0;
    folder_of_[watch] = path;
    std::set<fs::path> sorted;
    for (const auto& entry : fs::directory_iterator(path)) sorted.insert(entry.path());
    for (const fs::path& entry : sorted) ScanEntry(entry);
  } catch (const std::exception&) {
    // While following, a file or folder may disappear and come back.
    if (std::error_code ignored; !has_polled_ || fs::exists(path, ignored)) throw;
  }

  const fs::path root_;
  const fs::path warehouse_;
  const int inotify_;
  std::map<int, fs::path> folder_of_;
  bool watches_all_folders_ = false;
  bool has_polled_ = false;
  steady_clock::time_point next_sweep_;
  std::set<fs::path> folders_seen_;  // Symbolic links can form a cycle.
  std::vector<FoundFile> found_;
};

// New objects mostly sort last, so each poll lists from the greatest location seen. To find the others, every few polls
// also list the next page of a full sweep.
class RemoteWatcher final : public FileWatcher {
 public:
  RemoteWatcher(storage::ObjectStore& store, const std::string& location, const std::string& warehouse, Millis interval)
      : store_(store),
        root_(storage::CanonicalLocation(location)),
        warehouse_(storage::IsRemote(warehouse) ? storage::CanonicalLocation(warehouse) + "/" : "/"),
        interval_(interval) {}

  std::vector<FoundFile> Poll() override {
    constexpr size_t kPage = 1000;
    constexpr int kPollsPerPage = 4;
    if (steady_clock::now() < next_poll_) return {};
    next_poll_ = steady_clock::now() + interval_;
    std::vector<storage::ObjectInfo> listed;
    if (++polls_ % kPollsPerPage == 0 && !greatest_location_.empty()) {
      listed = store_.ListSome(root_, {swept_until_, kPage});
      swept_until_ = listed.size() < kPage ? "" : listed.back().location;
    }
    listed.append_range(store_.ListSome(root_, {greatest_location_}));
    if (listed.empty() && greatest_location_.empty()) return AsOneObject();

    std::vector<FoundFile> found;
    for (const auto& [location, modified_ms, size_bytes] : listed) {
      const std::string_view rest = std::string_view(location).substr(root_.size());
      if (location.starts_with(warehouse_) && !(root_ + "/").starts_with(warehouse_)) continue;
      greatest_location_ = std::max(greatest_location_, location);
      const std::vector<std::string_view> names = absl::StrSplit(rest, '/');
      const int64_t modified_ns = std::min(modified_ms, INT64_MAX / kMillisecond) * kMillisecond;
      if (std::ranges::none_of(names, IsHidden)) found.push_back({location, {size_bytes, 0, modified_ns, modified_ns}});
    }
    return found;
  }

  void SweepNext() override {
    next_poll_ = {};
    greatest_location_.clear();
  }

 private:
  std::vector<FoundFile> AsOneObject() try {
    if (std::ranges::count(root_, '/') == 2) return {};  // The root is a whole bucket, like s3://bucket.
    return {{root_, {store_.ReadTail(root_, 1).file_size}}};
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) throw;
    return {};
  }

  storage::ObjectStore& store_;
  const std::string root_;
  const std::string warehouse_;
  const Millis interval_;
  steady_clock::time_point next_poll_;
  int64_t polls_ = 0;
  std::string greatest_location_;
  std::string swept_until_;
};

}  // namespace

FileStamp FileStamp::Of(const File& file) {
  const struct stat status = file.Status();
  const auto nanos = [](const auto& time) { return time.tv_sec * kSecond + time.tv_nsec; };
  // An inode number is reused as soon as its file is deleted, so the identity includes the creation time if it is
  // known.
  struct statx extended{};
  const bool has_birth = statx(file.descriptor(), "", AT_EMPTY_PATH, STATX_BTIME, &extended) == 0 &&
                         (extended.stx_mask & STATX_BTIME) != 0;
  std::string identity;
  AppendLittle(identity, status.st_ino);
  AppendLittle(identity, has_birth ? nanos(extended.stx_btime) : 0);
  return {status.st_size, std::max(1U, Crc32(identity)), nanos(status.st_mtim), nanos(status.st_ctim)};
}

std::unique_ptr<FileWatcher> FileWatcher::Of(storage::ObjectStore& store, const std::string& path,
                                             const std::string& warehouse, Millis interval, bool follows) {
  if (storage::IsRemote(path)) return std::make_unique<RemoteWatcher>(store, path, warehouse, interval);
  return std::make_unique<LocalWatcher>(path, warehouse, follows);
}

}  // namespace meltrun::ingest
