#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "table/key_index/key_block.h"

namespace meltrun::table {

// A sorted run of the key index: a KeyEntry for every row of some data files. It is filled by Add and Finish, and is
// immutable afterwards. A small run is held in memory, and a large one in a local file.
class KeyRun {
 public:
  // Thrown when a stored run is truncated, fails a checksum, or is of another format version.
  struct Damaged : std::exception {};

  // Reads a run's blocks, which must be requested in ascending order. A block is valid until the next Read. It reads
  // ahead while the requested blocks are close together.
  class Reader {
   public:
    explicit Reader(const KeyRun& run) : run_(&run) {}
    KeyBlock Read(size_t block);

   private:
    const KeyRun* run_;
    std::string window_;  // The bytes of the file from `window_start_` on.
    size_t window_start_ = 0;
  };

  // Starts an empty run for `files`. Once it exceeds `memory_bytes`, it moves to a temporary file in `folder`.
  KeyRun(std::vector<std::string> files, const std::filesystem::path& folder, size_t memory_bytes);
  // Opens a run that was kept earlier. Throws Damaged.
  explicit KeyRun(const std::filesystem::path& stored);
  KeyRun(const KeyRun&) = delete;
  ~KeyRun();

  static constexpr const char* kStoredExtension = ".keys";

  // Entries must be added in key order.
  void Add(const KeyEntry& entry) {
    pending_.push_back(entry);
    if (pending_.size() == KeyBlock::kEntriesMax) EndBlock();
  }
  void Finish();

  // The destructor deletes a run's file, unless Keep has preserved it for later processes. Discard undoes Keep.
  void Keep();
  void Discard() { kept_ = false; }

  // Calls `visit(i, entry)` for each entry whose key is `keys[i]`. `keys` must be sorted.
  template <class Visit>
  void Find(std::span<const Key> keys, Visit visit) const;

  // The paths of the data files, which KeyEntry::file indexes.
  const std::vector<std::string>& files() const { return files_; }
  // The number of entries.
  size_t size() const { return size_; }
  size_t blocks() const { return blocks_.size(); }
  const std::filesystem::path& path() const { return path_; }

 private:
  // A block's record in the run's directory.
  struct Block {
    Key last;
    uint64_t end;  // The byte offset at which the block ends.
    uint64_t checksum;
  };

  void EndBlock();
  void Flush();

  std::vector<std::string> files_;
  size_t size_ = 0;
  size_t memory_bytes_ = 0;
  std::vector<KeyEntry> pending_;  // The entries of the unfinished block.
  std::string unwritten_;          // Encoded blocks that are not in the file. Without a file, the whole run.
  std::vector<Block> blocks_;
  std::unique_ptr<File> file_;  // Null while the run is in memory.
  std::filesystem::path path_;
  bool kept_ = false;
};

template <class Visit>
void KeyRun::Find(std::span<const Key> keys, Visit visit) const {
  Reader reader(*this);
  auto next = blocks_.begin();
  for (size_t key = 0; key < keys.size() && next != blocks_.end(); ++next) {
    if (next->last < keys[key]) next = std::ranges::lower_bound(next, blocks_.end(), keys[key], {}, &Block::last);
    if (next == blocks_.end()) return;
    const KeyBlock block = reader.Read(next - blocks_.begin());
    for (; key < keys.size() && keys[key] <= next->last; ++key) {
      for (size_t i = block.LowerBound(keys[key]); i < block.size() && block.KeyAt(i) == keys[key]; ++i)
        visit(key, block[i]);
      if (keys[key] == next->last) break;  // The same key may continue in the next block.
    }
  }
}

}  // namespace meltrun::table
