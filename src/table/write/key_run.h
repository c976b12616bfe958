#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "table/keys.h"

namespace meltrun::table {

inline constexpr int64_t kInheritedRowId = -1;

struct KeyEntry {
  Key key;
  int64_t row_id = kInheritedRowId;
  uint32_t file = 0;  // An index into the run's files.
  uint32_t position = 0;
};

// The keys of every row of some data files, sorted, and never changed afterwards. It lies in memory or in a local file.
class KeyRun {
 public:
  // Thrown when a stored run fails its checksums.
  struct Damaged : std::exception {};

  class Cursor {
   public:
    explicit Cursor(const KeyRun& run);
    // Null at the end.
    const KeyEntry* entry() const { return block_.empty() ? nullptr : block_.data(); }
    void Next();
    // Moves forwards to the first entry whose key is not less than `key`.
    void Seek(const Key& key);

   private:
    void Load(size_t block);

    const KeyRun* run_;
    size_t next_block_ = 0;
    std::span<const KeyEntry> block_;
    std::vector<KeyEntry> buffer_;
  };

  KeyRun(std::vector<std::string> files, std::vector<KeyEntry> sorted);
  // Writes the entries that `next` gives, until it gives null, to a draft in `folder`.
  KeyRun(std::vector<std::string> files, const std::function<const KeyEntry*()>& next,
         const std::filesystem::path& folder);
  explicit KeyRun(const std::filesystem::path& stored);
  KeyRun(const KeyRun&) = delete;
  ~KeyRun();

  static constexpr const char* kStoredExtension = ".keys";

  // A run in a file goes with this object, unless it is kept for later processes.
  void Keep();
  void Discard() { kept_ = false; }

  const std::vector<std::string>& files() const { return files_; }
  size_t size() const { return size_; }
  const std::filesystem::path& path() const { return path_; }

 private:
  struct Block {
    Key last;
    uint64_t checksum;
  };

  std::vector<std::string> files_;
  size_t size_ = 0;
  std::vector<KeyEntry> in_memory_;
  std::vector<Block> blocks_;
  std::unique_ptr<File> file_;
  std::filesystem::path path_;
  bool kept_ = false;
};

}  // namespace meltrun::table
