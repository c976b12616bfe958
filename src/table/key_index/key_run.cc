// A stored run's format: the blocks; a directory with each block's last key, end and checksum, and the data files as
// JSON; and a trailer. The file is never synced: after a power cut its checksums fail and the run is rebuilt. A run of
// another format version is rebuilt too.
#include "table/key_index/key_run.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/random.h"
#include "base/units.h"

namespace meltrun::table {
namespace {

constexpr uint64_t kVersion = 2;
constexpr size_t kTransferBytes = 128 * kKiB;
constexpr size_t kGapBytesMax = 4 * kKiB;  // Reading through a gap this large costs as much as a system call.

struct RunTrailer {
  uint64_t entries;
  uint64_t directory_start;
  uint64_t directory_checksum;  // The directory's hash plus `entries`.
  uint64_t version;
};

template <class T>
void ReadInto(File& file, size_t offset, std::span<T> values) {
  const std::span bytes(reinterpret_cast<char*>(values.data()), values.size_bytes());
  if (file.ReadAt(static_cast<int64_t>(offset), bytes) != bytes.size()) throw KeyRun::Damaged();
}

}  // namespace

KeyRun::KeyRun(std::vector<std::string> files, const std::filesystem::path& folder, size_t memory_bytes)
    : files_(std::move(files)), memory_bytes_(memory_bytes), path_(folder / (RandomUuid() + ".tmp")) {}

void KeyRun::EndBlock() {
  const size_t start = unwritten_.size();
  KeyBlock::Append(unwritten_, pending_);
  const std::string_view block = std::string_view(unwritten_).substr(start);
  blocks_.push_back({pending_.back().key, (blocks_.empty() ? 0 : blocks_.back().end) + block.size(), Hash64(block)});
  size_ += pending_.size();
  pending_.clear();
  if (unwritten_.size() > (file_ ? kTransferBytes : memory_bytes_)) Flush();
}

void KeyRun::Flush() {
  if (!file_) {
    CreateFolders(path_.parent_path());
    file_ = std::make_unique<File>(path_, O_RDWR | O_CREAT | O_EXCL);
  }
  file_->Write(unwritten_);
  unwritten_.clear();
}

void KeyRun::Finish() {
  if (!pending_.empty()) EndBlock();
  if (file_) {
    const std::string directory = std::string(BytesOf<Block>(blocks_)) + Json(files_).dump();
    unwritten_ += directory + LittleBytes(RunTrailer{size_, blocks_.back().end, Hash64(directory) + size_, kVersion});
    Flush();
  }
  pending_.shrink_to_fit();
  unwritten_.shrink_to_fit();
  blocks_.shrink_to_fit();
}

KeyRun::KeyRun(const std::filesystem::path& stored)
    : file_(std::make_unique<File>(stored, O_RDONLY)), path_(stored), kept_(true) {
  const auto file_size = static_cast<size_t>(file_->Size());
  if (file_size < sizeof(RunTrailer)) throw Damaged();
  const size_t directory_end = file_size - sizeof(RunTrailer);
  RunTrailer trailer{};
  ReadInto(*file_, directory_end, std::span(&trailer, 1));
  if (trailer.version != kVersion || trailer.directory_start > directory_end) throw Damaged();
  std::string directory(directory_end - trailer.directory_start, '\0');
  ReadInto(*file_, trailer.directory_start, std::span(directory));
  size_ = trailer.entries;
  const size_t blocks = size_ / KeyBlock::kEntriesMax + (size_ % KeyBlock::kEntriesMax > 0 ? 1 : 0);
  if (Hash64(directory) + size_ != trailer.directory_checksum || blocks > directory.size() / sizeof(Block))
    throw Damaged();
  blocks_.resize(blocks);
  ReadInto(*file_, trailer.directory_start, std::span(blocks_));
  Json::parse(directory.substr(blocks * sizeof(Block))).get_to(files_);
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

KeyBlock KeyRun::Reader::Read(size_t block) {
  const std::vector<Block>& blocks = run_->blocks_;
  const size_t start = block == 0 ? 0 : blocks[block - 1].end;
  const size_t size = blocks[block].end - start;
  if (!run_->file_) return KeyBlock(std::string_view(run_->unwritten_).substr(start, size));
  if (const size_t window_end = window_start_ + window_.size(); start + size > window_end) {
    const size_t ahead = start <= window_end + kGapBytesMax ? std::min(2 * window_.size(), kTransferBytes) : 0;
    window_.resize(std::clamp(ahead, size, blocks.back().end - start));
    window_start_ = start;
    ReadInto(*run_->file_, start, std::span(window_));
  }
  const std::string_view bytes = std::string_view(window_).substr(start - window_start_, size);
  if (Hash64(bytes) != blocks[block].checksum) throw Damaged();
  return KeyBlock(bytes);
}

}  // namespace meltrun::table
