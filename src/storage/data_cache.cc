#include "storage/data_cache.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/hash.h"
#include "base/units.h"

// The layout on disk:
//
//   data-cache/            Only its owner may enter it. A process locks it while it adds a piece.
//     usage                An upper bound of the space that the pieces take, and the checksum of that number.
//     LOCATION_HASH/       One folder for each remote file.
//       TABLE-VERSION-OFFSET-LENGTH-ENDS_FILE    A piece: its bytes, then a checksum of those and of its name.
//
// A piece's modification time is its last use, and it becomes read-only when it is used again after being written.
// Nothing is synced, since the checksums reveal what a crash has left unfinished.
namespace meltrun::storage {
namespace {

namespace fs = std::filesystem;
using Piece = DataCache::Piece;

// A piece is read whole to verify it, so this is the most that a small read wastes at either end.
constexpr int64_t kPieceBytesMax = kMiB;
constexpr int64_t kChecksumBytes = sizeof(uint64_t);

// The space that a piece counts for. The constant covers its last block and its folder, and limits the number of files.
int64_t SpaceFor(const Piece& piece) { return piece.extent.length + 32 * kKiB; }

std::string NameOf(const Piece& piece) {
  return fmt::format("{:x}-{:x}-{:x}-{:x}-{:d}", piece.table, piece.version, piece.extent.offset, piece.extent.length,
                     piece.ends_file);
}

std::optional<Piece> PieceNamed(std::string_view name) {
  std::vector<uint64_t> parts;
  for (const std::string_view part : absl::StrSplit(name, '-')) {
    if (!absl::SimpleHexAtoi(part, &parts.emplace_back())) return std::nullopt;
  }
  if (parts.size() != 5 || parts[2] > INT64_MAX - kPieceBytesMax || parts[3] > kPieceBytesMax) return std::nullopt;
  return Piece{parts[0], parts[1], {static_cast<int64_t>(parts[2]), static_cast<int64_t>(parts[3])}, parts[4] != 0};
}

std::string ChecksumOf(std::string_view name, std::string_view bytes) {
  return LittleBytes(Hash64(name) ^ Hash64(bytes));
}

bool IsAbsence(std::error_code error) {
  return error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory;
}

// Returns false if `folder` exists and cannot be listed.
bool ForEachChild(const fs::path& folder, const std::function<void(const fs::path&)>& visit) {
  std::error_code error;
  for (fs::directory_iterator child(folder, error); child != fs::directory_iterator(); child.increment(error))
    visit(child->path());
  return !error || IsAbsence(error);
}

// Visits all pieces of the cache at `root`. Returns false if some could not be listed.
bool ForEachPiece(const fs::path& root, const std::function<void(const fs::path&, const Piece&)>& visit) {
  bool has_listed_all = true;
  const auto visit_folder = [&](const fs::path& folder) {
    has_listed_all &= ForEachChild(folder, [&](const fs::path& path) {
      if (const auto piece = PieceNamed(path.filename().native())) visit(path, *piece);
    });
  };
  return ForEachChild(root, visit_folder) && has_listed_all;
}

// Also removes the piece's folder if that is then empty. Returns whether the piece is gone.
bool RemovePiece(const fs::path& path) {
  const bool is_gone = unlink(path.c_str()) == 0 || errno == ENOENT;
  rmdir(path.parent_path().c_str());
  return is_gone;
}

// Returns whether `folder` is this user's, and closed to all others. Another user's could hold forged rows.
bool IsPrivate(const fs::path& folder, bool creates) {
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0) {
    if (!creates) return false;
    std::error_code ignored;
    fs::create_directories(folder.parent_path(), ignored);
    mkdir(folder.c_str(), S_IRWXU);
    if (stat(folder.c_str(), &status) != 0) return false;
  }
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid()) return false;
  return (status.st_mode & (S_IRWXG | S_IRWXO)) == 0 || chmod(folder.c_str(), S_IRWXU) == 0;
}

// The kernel's own file times are too coarse to order uses.
void MarkAsUsedNow(const fs::path& piece) {
  std::array<timespec, 2> times{};
  clock_gettime(CLOCK_REALTIME, times.data());
  times[1] = times[0];
  utimensat(AT_FDCWD, piece.c_str(), times.data(), 0);
}

// When a piece was last used, and whether that was after it was written.
struct PieceUse {
  int64_t time_ns = 0;
  bool is_reused = false;
  int64_t space = 0;
};

std::optional<PieceUse> UseOf(const fs::path& path, const Piece& piece) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  const int64_t seconds = std::clamp<int64_t>(status.st_mtim.tv_sec, 0, UINT32_MAX);
  return PieceUse{seconds * 1'000'000'000 + status.st_mtim.tv_nsec, (status.st_mode & S_IWUSR) == 0, SpaceFor(piece)};
}

// Goes through `newest_first`, and returns the time of the first use that `counts` and no longer fits in `space`.
int64_t TimeOfFirstExcess(const std::vector<PieceUse>& newest_first, int64_t space,
                          const std::function<bool(const PieceUse&)>& counts) {
  for (const PieceUse& use : newest_first) {
    if (counts(use)) space -= use.space;
    if (space < 0) return use.time_ns;
  }
  return -1;
}

std::optional<int64_t> ReadUsage(File& file) {
  std::array<char, sizeof(int64_t) + kChecksumBytes> buffer{};
  const std::string_view stored(buffer.data(), file.ReadAt(0, buffer));
  if (stored.size() < buffer.size() || !stored.ends_with(ChecksumOf("usage", stored.substr(0, sizeof(int64_t)))))
    return std::nullopt;
  return LoadLittle<int64_t>(stored);
}

void WriteUsage(File& file, int64_t bytes) { file.Write(LittleBytes(bytes) + ChecksumOf("usage", LittleBytes(bytes))); }

}  // namespace

DataCache::Entry::Entry(DataCache& cache, const Key& key, bool fills)
    : cache_(cache),
      fills_(fills),
      path_(cache.FolderOf(key.location)),
      blank_{Hash64(key.table_uuid), Hash64(fmt::format("{}\n{}", key.location, key.version))} {
  if (!IsPrivate(cache.folder_, /*creates=*/fills)) return;
  if (fills) mkdir(path_.c_str(), S_IRWXU);
  try {
    folder_.emplace(path_, O_RDONLY | O_DIRECTORY);
  } catch (const Error&) {
    return;
  }
  ForEachChild(path_, [&](const fs::path& path) {
    const auto piece = PieceNamed(path.filename().native());
    if (piece && piece->table == blank_.table && piece->version == blank_.version) pieces_.push_back(*piece);
  });
  std::ranges::sort(pieces_, {}, [](const Piece& piece) { return piece.extent.offset; });
}

// Removing a folder fails unless it is empty, as it is after a read that failed or found no room.
DataCache::Entry::~Entry() {
  if (fills_ && folder_ && pieces_.empty()) rmdir(path_.c_str());
}

std::optional<int64_t> DataCache::Entry::file_size() const {
  const auto last = std::ranges::find_if(pieces_, &Piece::ends_file);
  return last == pieces_.end() ? std::nullopt : std::optional(last->extent.end());
}

bool DataCache::Entry::Overlaps(Extent extent) const {
  return std::ranges::any_of(pieces_, [&](const Piece& piece) {
    return piece.extent.offset < extent.end() && piece.extent.end() > extent.offset;
  });
}

Extent DataCache::Entry::CopyTo(int64_t offset, std::span<char> into) const {
  const int64_t end = offset + std::ssize(into);
  int64_t next = offset;  // All bytes before this one are copied or noted as missing.
  Extent missing;
  const auto note_missing_up_to = [&](int64_t gap_end) {
    if (gap_end <= next) return;
    if (missing.length == 0) missing.offset = next;
    missing.length = gap_end - missing.offset;
  };
  for (const Piece& piece : pieces_) {
    const int64_t from = std::max(next, piece.extent.offset);
    const int64_t to = std::min(end, piece.extent.end());
    const BufferPtr bytes = from < to ? ReadPiece(piece) : nullptr;
    if (!bytes) continue;
    std::string_view(*bytes).copy(&into[from - offset], to - from, from - piece.extent.offset);
    note_missing_up_to(from);
    next = to;
  }
  note_missing_up_to(end);
  return missing;
}

void DataCache::Entry::Add(int64_t offset, std::string_view bytes, bool ends_file) {
  for (Piece piece = blank_; fills_ && !bytes.empty(); offset += piece.extent.length) {
    const std::string_view part = bytes.substr(0, kPieceBytesMax);
    bytes.remove_prefix(part.size());
    piece.extent = {offset, std::ssize(part)};
    piece.ends_file = ends_file && bytes.empty();
    if (!WritePiece(piece, part)) return;
  }
}

// Returns null if the piece is gone, damaged or still being written.
BufferPtr DataCache::Entry::ReadPiece(const Piece& piece) const try {
  const std::string name = NameOf(piece);
  File file(path_ / name, O_RDONLY);
  const BufferPtr stored = Unwrap(arrow::AllocateBuffer(piece.extent.length + kChecksumBytes));
  const std::span into(stored->mutable_data_as<char>(), stored->size());
  if (file.ReadAt(0, into) != into.size()) return nullptr;
  BufferPtr bytes = arrow::SliceBuffer(stored, 0, piece.extent.length);
  if (!std::string_view(*stored).ends_with(ChecksumOf(name, std::string_view(*bytes)))) return nullptr;
  if (fills_) {
    MarkAsUsedNow(file.path());
    fchmod(file.descriptor(), S_IRUSR);
  }
  return bytes;
} catch (const Error&) {
  return nullptr;
}

// The piece is created under the lock, so that an eviction counts it, and filled afterwards.
bool DataCache::Entry::WritePiece(const Piece& piece, std::string_view bytes) try {
  if (!folder_) return false;
  const std::string name = NameOf(piece);
  {
    const std::scoped_lock turn(cache_.mutex_);
    const std::optional<File> lock = cache_.Lock();
    if (!lock) return false;
    // These go through the open folder, and so fail if RemoveFile has removed it since the read began.
    unlinkat(folder_->descriptor(), name.c_str(), 0);
    const int created = openat(folder_->descriptor(), name.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (created < 0) return false;
    close(created);
    MarkAsUsedNow(path_ / name);
    if (!cache_.MakeRoom(SpaceFor(piece))) {
      RemovePiece(path_ / name);
      return false;
    }
  }
  File file(path_ / name, O_WRONLY);
  file.Write(bytes);
  file.Write(ChecksumOf(name, bytes));
  MarkAsUsedNow(file.path());
  return true;
} catch (const Error&) {
  RemovePiece(path_ / NameOf(piece));
  return false;
}

void DataCache::RemoveFile(std::string_view location) const {
  // A reader may add a piece between the listing and the folder's removal.
  constexpr int kAttemptsMax = 100;
  std::error_code error;
  for (int attempt = 0; attempt < kAttemptsMax; ++attempt) {
    fs::remove_all(FolderOf(location), error);
    if (error != std::errc::directory_not_empty && error != std::errc::no_such_file_or_directory) return;
  }
}

bool DataCache::RemoveTable(std::string_view table_uuid) const {
  bool has_removed_all = true;
  const auto remove_own = [&, table = Hash64(table_uuid)](const fs::path& path, const Piece& piece) {
    if (piece.table == table) has_removed_all &= RemovePiece(path);
  };
  return ForEachPiece(folder_, remove_own) && has_removed_all;
}

// The scheme is left out, since a store can have several.
fs::path DataCache::FolderOf(std::string_view location) const {
  if (const size_t scheme_end = location.find("://"); scheme_end != std::string_view::npos)
    location.remove_prefix(scheme_end);
  return folder_ / fmt::format("{:016x}", Hash64(location));
}

// Returns the locked folder. A process that is suspended while it has the lock must not stop the others, so they wait
// for a limited time, and after that not at all until the lock has been free again.
std::optional<File> DataCache::Lock() {
  File folder(folder_, O_RDONLY | O_DIRECTORY);
  const auto deadline = std::chrono::steady_clock::now() + Millis(lock_is_stuck_ ? 0 : 1000);
  while (flock(folder.descriptor(), LOCK_EX | LOCK_NB) != 0) {
    lock_is_stuck_ = errno != EWOULDBLOCK || std::chrono::steady_clock::now() >= deadline;
    if (lock_is_stuck_) return std::nullopt;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  lock_is_stuck_ = false;
  return folder;
}

// Counts a new piece of `bytes`, and evicts if the cache is then too large. Returns false if the piece is too large to
// keep. The caller holds the lock. Removals do not lower the stored usage: they only make the next eviction come early,
// and that counts again.
bool DataCache::MakeRoom(int64_t bytes) {
  File file(folder_ / "usage", O_RDWR | O_CREAT);
  const std::optional<int64_t> stored = ReadUsage(file);
  const int64_t used = stored ? *stored + bytes : Evict(INT64_MAX);
  std::error_code error;
  const auto available = static_cast<int64_t>(fs::space(folder_, error).available);
  // The cache leaves at least as much of the disk free as it takes.
  const int64_t limit = error ? 0 : std::min(bytes_max_, (used + available) / 2);
  if (bytes > limit / 2) return false;
  // An eviction lists the whole cache, so it frees a tenth at once.
  WriteUsage(file, used <= limit ? used : Evict(limit - limit / 10));
  return true;
}

// Removes the least recently used pieces until the rest fit in `bytes_to_keep`, and returns the space that they take.
// Up to half of that is reserved for pieces that have been reused, so that one large scan cannot evict them all.
int64_t DataCache::Evict(int64_t bytes_to_keep) const {
  std::vector<PieceUse> uses;  // Without the paths, which would take several times the memory.
  ForEachPiece(folder_, [&](const fs::path& path, const Piece& piece) {
    if (const auto use = UseOf(path, piece)) uses.push_back(*use);
  });
  std::ranges::sort(uses, std::greater(), &PieceUse::time_ns);
  const int64_t reserved_after_ns = TimeOfFirstExcess(uses, bytes_to_keep / 2, &PieceUse::is_reused);
  const auto is_reserved = [&](const PieceUse& use) { return use.is_reused && use.time_ns > reserved_after_ns; };
  for (const PieceUse& use : uses) bytes_to_keep -= is_reserved(use) ? use.space : 0;
  const int64_t kept_after_ns = TimeOfFirstExcess(uses, bytes_to_keep, std::not_fn(is_reserved));

  int64_t used = 0;
  ForEachPiece(folder_, [&](const fs::path& path, const Piece& piece) {
    const std::optional<PieceUse> use = UseOf(path, piece);
    if (use && (is_reserved(*use) || use->time_ns > kept_after_ns || !RemovePiece(path))) used += use->space;
  });
  return used;
}

}  // namespace meltrun::storage
