#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "table/write/key_block.h"

namespace meltrun::table {

// The keys of every row of some data files, sorted, and never changed once finished. It lies in memory or in a local
// file.
class KeyRun {
 public:
  // Thrown when a stored run fails its checksums.
  struct Damaged : std::exception {};

  // Gives blocks in ascending order, each until the next is asked for. It reads ahead while they lie close together.
  class Reader {
   public:
    explicit Reader(const KeyRun& run) : run_(&run) {}
    KeyBlock Read(size_t block);

   private:
    const KeyRun* run_;
    std::string window_;
    size_t window_start_ = 0;
  };

  // An empty one. Past `memory_bytes` it moves to a draft in `folder`.
  KeyRun(std::vector<std::string> files, const std::filesystem::path& folder, size_t memory_bytes);
  explicit KeyRun(const std::filesystem::path& stored);
  KeyRun(const KeyRun&) = delete;
  ~KeyRun();

  static constexpr const char* kStoredExtension = ".keys";

  // In the order of their keys.
  void Add(const KeyEntry& entry) {
    waiting_.push_back(entry);
    if (waiting_.size() == KeyBlock::kEntriesMax) EndBlock();
  }
  void Finish();

  // A run in a file goes with this object, unless it is kept for later processes.
  void Keep();
  void Discard() { kept_ = false; }

  // Calls `visit` with the index of each of the sorted `keys` and each entry that has it.
  template <class Visit>
  void Find(std::span<const Key> keys, Visit visit) const;

  const std::vector<std::string>& files() const { return files_; }
  size_t size() const { return size_; }
  size_t blocks() const { return blocks_.size(); }
  const std::filesystem::path& path() const { return path_; }

 private:
  struct Block {
    Key last;
    uint64_t end;
    uint64_t checksum;
  };

  void EndBlock();
  void Flush();

  std::vector<std::string> files_;
  size_t size_ = 0;
  size_t memory_bytes_ = 0;
  std::vector<KeyEntry> waiting_;
  std::string unwritten_;
  std::vector<Block> blocks_;
  std::unique_ptr<File> file_;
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
      if (keys[key] == next->last) break;  // It may go on in the next block.
    }
  }
}

}  // namespace meltrun::table
