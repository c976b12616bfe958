#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/extent.h"
#include "base/file.h"

namespace meltrun::storage {

// Byte ranges of remote files, kept on the local disk within a bound. All threads and processes that name the same
// folder share them. Nothing here throws for a disk that is full, read-only or damaged: bytes are then not cached.
class DataCache {
 public:
  // Says whose bytes are meant.
  struct Key {
    std::string location;
    std::string table_uuid;
    std::string version;  // With the other two, it must determine the bytes.
  };

  // A range of a remote file that is stored as one local file. All of this is in that file's name.
  struct Piece {
    uint64_t table = 0;    // The hash of Key::table_uuid.
    uint64_t version = 0;  // The hash of the whole key.
    Extent extent;
    bool ends_file = false;
  };

  // The cached bytes of one remote file, for the duration of one read. Open it before asking the store: then bytes that
  // arrive after a RemoveFile are not added.
  class Entry {
   public:
    // With `fills` false, the entry changes nothing in the cache.
    Entry(DataCache& cache, const Key& key, bool fills);
    Entry(const Entry&) = delete;
    ~Entry();

    // The remote file's size, which is known if its last bytes are cached.
    std::optional<int64_t> file_size() const;
    // Whether any byte of `extent` seems to be cached.
    bool Overlaps(Extent extent) const;
    // Copies the cached bytes from `offset` on to their places in `into`. Returns the smallest range that contains all
    // bytes which are not cached, with length 0 if there are none.
    Extent CopyTo(int64_t offset, std::span<char> into) const;
    // Stores the remote file's `bytes` at `offset`, and evicts others if the cache is full.
    void Add(int64_t offset, std::string_view bytes, bool ends_file);

   private:
    BufferPtr ReadPiece(const Piece& piece) const;
    bool WritePiece(const Piece& piece, std::string_view bytes);

    DataCache& cache_;
    const bool fills_;
    const std::filesystem::path path_;
    const Piece blank_;  // Has the hashes that all of the entry's pieces share.
    std::optional<File> folder_;
    std::vector<Piece> pieces_;  // By offset. They may overlap.
  };

  // Uses a subfolder of `cache_folder`. Constructing it does no I/O.
  DataCache(const std::filesystem::path& cache_folder, int64_t bytes_max)
      : folder_(cache_folder / "data-cache"), bytes_max_(bytes_max) {}

  const std::filesystem::path& folder() const { return folder_; }
  int64_t bytes_max() const { return bytes_max_; }

  // Removes the bytes of all versions of the file at `location`.
  void RemoveFile(std::string_view location) const;
  // Removes the bytes of all of a table's files. Returns false if some may be left.
  bool RemoveTable(std::string_view table_uuid) const;

 private:
  std::filesystem::path FolderOf(std::string_view location) const;
  std::optional<File> Lock();
  bool MakeRoom(int64_t bytes);
  int64_t Evict(int64_t bytes_to_keep) const;

  const std::filesystem::path folder_;
  const int64_t bytes_max_;
  std::mutex mutex_;            // Threads queue here, so that only one at a time polls the lock between processes.
  bool lock_is_stuck_ = false;  // The last wait for that lock was in vain.
};

}  // namespace meltrun::storage
