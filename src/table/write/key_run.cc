// A stored run is its entries in blocks, then each block's last key and checksum, the data files as JSON, and a
// trailer. It is never synced: after a power cut the checksums fail and it is built again.
#include "table/write/key_run.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/random.h"

namespace meltrun::table {
namespace {

constexpr size_t kBlockEntries = 256;
constexpr uint64_t kVersion = 1;

struct Trailer {
  uint64_t entries;
  uint64_t directory_checksum;
  uint64_t version;
};

template <class T>
void ReadInto(File& file, size_t offset, std::span<T> values) {
  const std::span bytes(reinterpret_cast<char*>(values.data()), values.size_bytes());
  if (file.ReadAt(static_cast<int64_t>(offset), bytes) != bytes.size()) throw KeyRun::Damaged();
}

}  // namespace

KeyRun::KeyRun(std::vector<std::string> files, std::vector<KeyEntry> sorted)
    : files_(std::move(files)), size_(sorted.size()), in_memory_(std::move(sorted)) {}

KeyRun::KeyRun(std::vector<std::string> files, const std::function<const KeyEntry*()>& next,
               const std::filesystem::path& folder)
    : files_(std::move(files)), path_(folder / (RandomUuid() + ".tmp")) {
  CreateFolders(folder);
  file_ = std::make_unique<File>(path_, O_RDWR | O_CREAT | O_EXCL);
  std::vector<KeyEntry> gathered;
  const auto flush = [&] {
    for (size_t begin = 0; begin < gathered.size(); begin += kBlockEntries) {
      const auto block =
          std::span<const KeyEntry>(gathered).subspan(begin, std::min(kBlockEntries, gathered.size() - begin));
      blocks_.push_back({block.back().key, Hash64(BytesOf(block))});
    }
    file_->Write(BytesOf<KeyEntry>(gathered));
    size_ += gathered.size();
    gathered.clear();
  };
  while (const KeyEntry* entry = next()) {
    gathered.push_back(*entry);
    if (gathered.size() == 32 * kBlockEntries) flush();
  }
  flush();
  const std::string directory = std::string(BytesOf<Block>(blocks_)) + Json(files_).dump();
  file_->Write(directory + LittleBytes(Trailer{size_, Hash64(directory), kVersion}));
}

KeyRun::KeyRun(const std::filesystem::path& stored)
    : file_(std::make_unique<File>(stored, O_RDONLY)), path_(stored), kept_(true) {
  const auto file_size = static_cast<size_t>(file_->Size());
  if (file_size < sizeof(Trailer)) throw Damaged();
  const size_t directory_end = file_size - sizeof(Trailer);
  Trailer trailer{};
  ReadInto(*file_, directory_end, std::span(&trailer, 1));
  if (trailer.version != kVersion || trailer.entries > directory_end / sizeof(KeyEntry)) throw Damaged();
  size_ = trailer.entries;
  std::string directory(directory_end - size_ * sizeof(KeyEntry), '\0');
  ReadInto(*file_, size_ * sizeof(KeyEntry), std::span(directory));
  if (Hash64(directory) != trailer.directory_checksum) throw Damaged();
  blocks_.resize((size_ + kBlockEntries - 1) / kBlockEntries);
  ReadInto(*file_, size_ * sizeof(KeyEntry), std::span(blocks_));
  Json::parse(directory.substr(blocks_.size() * sizeof(Block))).get_to(files_);
}

KeyRun::~KeyRun() {
  if (std::error_code ignored; file_ && !kept_) std::filesystem::remove(path_, ignored);
}

void KeyRun::Keep() {
  if (!file_ || kept_) return;
  const std::filesystem::path draft = path_;
  std::error_code ignored;  // If the cache was deleted meanwhile, the open file still serves this process.
  std::filesystem::rename(draft, path_.replace_extension(kStoredExtension), ignored);
  kept_ = true;
}

KeyRun::Cursor::Cursor(const KeyRun& run) : run_(&run), block_(run.in_memory_) { Load(0); }

void KeyRun::Cursor::Load(size_t block) {
  if (!run_->file_) return;
  block_ = {};
  next_block_ = block + 1;
  if (block >= run_->blocks_.size()) return;
  buffer_.resize(std::min(kBlockEntries, run_->size_ - block * kBlockEntries));
  ReadInto(*run_->file_, block * kBlockEntries * sizeof(KeyEntry), std::span(buffer_));
  block_ = buffer_;
  if (Hash64(BytesOf(block_)) != run_->blocks_[block].checksum) throw Damaged();
}

void KeyRun::Cursor::Next() {
  block_ = block_.subspan(1);
  if (block_.empty()) Load(next_block_);
}

void KeyRun::Cursor::Seek(const Key& key) {
  if (run_->file_ && !block_.empty() && block_.back().key < key) {
    Load(std::ranges::lower_bound(run_->blocks_, key, {}, &Block::last) - run_->blocks_.begin());
  }
  // The keys sought are sorted and often close, so the search widens from here and does not halve the whole.
  size_t reach = 1;
  for (; reach < block_.size() && block_[reach - 1].key < key; reach *= 2) block_ = block_.subspan(reach);
  const auto near = block_.first(std::min(reach, block_.size()));
  block_ = block_.subspan(std::ranges::lower_bound(near, key, {}, &KeyEntry::key) - near.begin());
}

}  // namespace meltrun::table
