#include "ingest/source/watch.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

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

// A folder like _day=1 names a column.
bool IsDraft(std::string_view name) { return name.starts_with('.') || (name.starts_with('_') && !name.contains('=')); }

// The kernel tells of changes, but not of those through a link or by another machine.
class LocalWatch final : public Watch {
 public:
  LocalWatch(fs::path root, const std::string& warehouse, bool follows)
      : root_(std::move(root)),
        warehouse_(storage::IsOnS3(warehouse) ? "" : warehouse),
        notices_(follows && fs::is_directory(root_) ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1) {}
  LocalWatch(const LocalWatch&) = delete;
  ~LocalWatch() override { close(notices_); }

  std::vector<FoundFile> Look() override {
    folders_seen_.clear();
    const std::set<fs::path> noticed = TakeNotices();
    const auto start = steady_clock::now();
    At(root_.native(), [&] {
      if (start < next_sweep_) {
        for (const fs::path& path : noticed) ScanEntry(path);
        return;
      }
      is_told_all_ = notices_ >= 0;
      Scan(root_);
      const int idle_factor = is_told_all_ ? 1000 : 20;
      next_sweep_ = start + std::max<steady_clock::duration>(Millis(is_told_all_ ? 1000 : 50),
                                                             idle_factor * (steady_clock::now() - start));
    });
    has_looked_ = true;
    return std::exchange(found_, {});
  }

 private:
  std::set<fs::path> TakeNotices() {
    std::set<fs::path> paths;
    std::array<char, 16384> buffer{};
    for (ssize_t size = 0; notices_ >= 0 && (size = read(notices_, buffer.data(), buffer.size())) > 0;) {
      for (std::string_view rest(buffer.data(), size); !rest.empty();) {
        const auto notice = LoadLittle<inotify_event>(rest);
        if (notice.len > 0) paths.insert(folder_of_[notice.wd] / (rest.begin() + sizeof notice));
        if (notice.len == 0) next_sweep_ = {};  // Some were lost, or a folder has gone.
        if ((notice.mask & IN_IGNORED) != 0) folder_of_.erase(notice.wd);
        rest.remove_prefix(sizeof notice + notice.len);
      }
    }
    return paths;
  }

  void ScanEntry(const fs::path& path) {
    if (std::error_code ignored; !IsDraft(path.filename().native()) && !fs::equivalent(path, warehouse_, ignored))
      Scan(path);
  }

  void Scan(const fs::path& path) try {
    std::error_code ignored;  // Opening it gives the better message.
    if (!fs::is_directory(path, ignored)) return found_.push_back({path, Stamp::Of(File(path, O_RDONLY | O_NONBLOCK))});
    if (!folders_seen_.insert(fs::canonical(path)).second) return;
    const int watch = inotify_add_watch(notices_, path.c_str(), IN_CREATE | IN_MODIFY | IN_MOVED_TO | IN_MOVE_SELF);
    is_told_all_ &= watch >= 0;
    folder_of_[watch] = path;
    std::set<fs::path> sorted;
    for (const auto& entry : fs::directory_iterator(path)) sorted.insert(entry.path());
    for (const fs::path& entry : sorted) ScanEntry(entry);
  } catch (const std::exception&) {
    // What is followed may go away, and come back.
    if (std::error_code ignored; !has_looked_ || fs::exists(path, ignored)) throw;
  }

  const fs::path root_;
  const fs::path warehouse_;
  const int notices_;
  std::map<int, fs::path> folder_of_;
  bool is_told_all_ = false;
  bool has_looked_ = false;
  steady_clock::time_point next_sweep_;
  std::set<fs::path> folders_seen_;  // Links can lead in a circle.
  std::vector<FoundFile> found_;
};

// New objects mostly sort last. For those that do not, every few looks also list the next page of all.
class S3Watch final : public Watch {
 public:
  S3Watch(storage::ObjectStore& store, const std::string& location, const std::string& warehouse, Millis interval)
      : store_(store),
        root_(storage::CanonicalLocation(location)),
        warehouse_(storage::IsOnS3(warehouse) ? storage::CanonicalLocation(warehouse) + "/" : "/"),
        interval_(interval) {}

  std::vector<FoundFile> Look() override {
    constexpr size_t kPage = 1000;
    constexpr int kLooksPerPage = 4;
    if (steady_clock::now() < next_look_) return {};
    next_look_ = steady_clock::now() + interval_;
    std::vector<storage::Listed> listed;
    if (++looks_ % kLooksPerPage == 0 && !last_.empty()) {
      listed = store_.ListSome(root_, {swept_, kPage});
      swept_ = listed.size() < kPage ? "" : listed.back().location;
    }
    listed.append_range(store_.ListSome(root_, {last_}));
    if (listed.empty() && last_.empty()) return AsOneObject();

    std::vector<FoundFile> found;
    for (const auto& [location, modified_ms, size_bytes] : listed) {
      const std::string_view rest = std::string_view(location).substr(root_.size());
      if (location.starts_with(warehouse_) && !(root_ + "/").starts_with(warehouse_)) continue;
      last_ = std::max(last_, location);
      const std::vector<std::string_view> names = absl::StrSplit(rest, '/');
      const int64_t modified_ns = std::min(modified_ms, INT64_MAX / kMillisecond) * kMillisecond;
      if (std::ranges::none_of(names, IsDraft)) found.push_back({location, {size_bytes, 0, modified_ns, modified_ns}});
    }
    return found;
  }

 private:
  std::vector<FoundFile> AsOneObject() try {
    if (storage::S3Object::At(root_).key.empty()) return {};
    return {{root_, {store_.ReadTail(root_, 1).file_size}}};
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) throw;
    return {};
  }

  storage::ObjectStore& store_;
  const std::string root_;
  const std::string warehouse_;
  const Millis interval_;
  steady_clock::time_point next_look_;
  int64_t looks_ = 0;
  std::string last_;
  std::string swept_;
};

}  // namespace

Stamp Stamp::Of(const File& file) {
  const struct stat status = file.Status();
  const auto nanos = [](const auto& time) { return time.tv_sec * kSecond + time.tv_nsec; };
  // An inode's number is used again as soon as its file is deleted, so the time of birth counts too where it is known.
  struct statx extended{};
  const bool has_birth = statx(file.descriptor(), "", AT_EMPTY_PATH, STATX_BTIME, &extended) == 0 &&
                         (extended.stx_mask & STATX_BTIME) != 0;
  std::string identity;
  AppendLittle(identity, status.st_ino);
  AppendLittle(identity, has_birth ? nanos(extended.stx_btime) : 0);
  return {status.st_size, std::max(1U, Crc32(identity)), nanos(status.st_mtim), nanos(status.st_ctim)};
}

std::unique_ptr<Watch> Watch::OfLocal(const fs::path& path, const std::string& warehouse, bool follows) {
  return std::make_unique<LocalWatch>(path, warehouse, follows);
}

std::unique_ptr<Watch> Watch::OfS3(storage::ObjectStore& store, const std::string& location,
                                   const std::string& warehouse, Millis interval) {
  return std::make_unique<S3Watch>(store, location, warehouse, interval);
}

}  // namespace meltrun::ingest
