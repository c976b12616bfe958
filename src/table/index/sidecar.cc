// The file is its pages, an IndexedFile for each data file, a SidecarPage for each page, and a Trailer, all
// little-endian. An entry is the number hash * blocks + block. A page has up to 16,384 of those, ascending and less its
// first, in the Elias-Fano code: a word with the count of low bits, the low bits of each, and then a set bit for each
// at its index plus its high bits. Checksums are XXH3.
#include "table/index/sidecar.h"

#include "base/hash.h"
#include "base/units.h"
#include "storage/ranges.h"

namespace meltrun::table {
namespace {

constexpr size_t kPageEntries = 16'384;
constexpr uint64_t kMagic = 0x315844494e52544d;  // "MTRNIDX1"

struct SidecarTrailer {
  uint64_t files = 0;
  uint64_t pages = 0;
  uint64_t magic = kMagic;
  uint64_t checksum = 0;  // Of what lies between the pages and itself.
};

std::vector<uint64_t> EncodePage(std::span<const uint64_t> numbers) {
  const uint64_t span = numbers.back() - numbers.front();
  const uint64_t low_bits = std::bit_width(span / numbers.size() | 1U) - 1;
  const uint64_t high_start = 64 + numbers.size() * low_bits;
  std::vector<uint64_t> words(2 + (high_start + numbers.size() + (span >> low_bits)) / 64);
  const auto put = [&](uint64_t position, uint64_t bits) {
    words[position / 64] |= bits << position % 64;
    words[position / 64 + 1] |= bits >> 1U >> (63 - position % 64);
  };
  words[0] = low_bits;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const uint64_t number = numbers[i] - numbers.front();
    put(64 + i * low_bits, number & ~(UINT64_MAX << low_bits));
    put(high_start + i + (number >> low_bits), 1);
  }
  return words;
}

std::vector<uint64_t> DecodePage(const SidecarPage& page, const std::vector<uint64_t>& words) {
  const auto bits_at = [&](uint64_t position) {
    return words.at(position / 64) >> position % 64 | words.at(position / 64 + 1) << 1U << (63 - position % 64);
  };
  const uint64_t low_bits = words.at(0) % 64;
  const uint64_t high_start = 64 + page.entries * low_bits;
  std::vector<uint64_t> numbers(page.entries);
  for (uint64_t i = 0, position = high_start; i < numbers.size(); ++i, ++position) {
    while (bits_at(position) == 0) position += 64;
    position += std::countr_zero(bits_at(position));
    const uint64_t low = bits_at(64 + i * low_bits) & ~(UINT64_MAX << low_bits);
    numbers[i] = page.first + ((position - high_start - i) << low_bits | low);
  }
  return numbers;
}

}  // namespace

uint32_t IndexHash(std::string_view value) { return Hash64(value) >> 32U; }
uint32_t IndexHash(int64_t value) { return IndexHash(BytesOf<int64_t>({&value, 1})); }
uint32_t IndexHash(Int128 value) { return IndexHash(BytesOf<Int128>({&value, 1})); }

uint32_t IndexHash(const iceberg::Literal& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return IndexHash(std::string_view(*text));
  if (const auto* integer = std::get_if<int64_t>(&value)) return IndexHash(*integer);
  return IndexHash(std::get<Int128>(value));
}

Key IndexedFileId(const iceberg::TableMetadata& table, const iceberg::Field& column, const iceberg::DataFile& file) {
  // In a file without field ids, the mapping says which column is which.
  const auto mapping = table.properties.find("schema.name-mapping.default");
  const std::string facts =
      fmt::format("{} {} {} {} {} {}", column.id, ToString(column.type), file.size_bytes, file.record_count,
                  mapping == table.properties.end() ? 0 : Hash64(mapping->second), file.path);
  return HashedKey(facts);
}

SidecarWriter::SidecarWriter(storage::ObjectStore& store, const std::string& location, std::vector<IndexedFile> files)
    : output_(store.Create(location)), files_(std::move(files)) {
  for (const IndexedFile& file : files_) blocks_ += file.blocks;
  Invariant(blocks_ <= UINT32_MAX);
}

void SidecarWriter::Add(IndexEntry entry) {
  numbers_.push_back(entry.hash * blocks_ + entry.block);
  if (numbers_.size() == kPageEntries) WritePage();
}

void SidecarWriter::WritePage() {
  const std::vector<uint64_t> words = EncodePage(numbers_);
  const std::string_view bytes = BytesOf<uint64_t>(words);
  pages_.push_back(
      {numbers_[0], static_cast<uint32_t>(numbers_.size()), static_cast<uint32_t>(bytes.size()), Hash64(bytes)});
  output_->Write(bytes);
  size_ += std::ssize(bytes);
  numbers_.clear();
}

int64_t SidecarWriter::Close() {
  if (!numbers_.empty()) WritePage();
  std::string footer(BytesOf<IndexedFile>(files_));
  footer += BytesOf<SidecarPage>(pages_);
  for (const uint64_t word : {files_.size(), pages_.size(), kMagic}) AppendLittle(footer, word);
  AppendLittle(footer, Hash64(footer));
  output_->Write(footer);
  output_->Close();
  return size_ + std::ssize(footer);
}

std::optional<Sidecar> Sidecar::Open(storage::ObjectStore& store, const std::string& location,
                                     const storage::CacheTag& tag) try {
  storage::FileTail tail = store.ReadCachedTail(location, tag, 64 * kKiB);
  std::string_view bytes(*tail.bytes);
  if (bytes.size() < sizeof(SidecarTrailer)) return std::nullopt;
  const auto trailer = LoadLittle<SidecarTrailer>(bytes.substr(bytes.size() - sizeof(SidecarTrailer)));
  if (trailer.magic != kMagic || std::max(trailer.files, trailer.pages) > INT32_MAX) return std::nullopt;
  const size_t files_bytes = trailer.files * sizeof(IndexedFile);
  const size_t pages_bytes = trailer.pages * sizeof(SidecarPage);
  const auto footer_bytes = static_cast<int64_t>(files_bytes + pages_bytes + sizeof(SidecarTrailer));
  if (footer_bytes > tail.bytes->size()) tail = store.ReadCachedTail(location, tag, footer_bytes);
  if (footer_bytes > tail.bytes->size()) return std::nullopt;
  bytes = std::string_view(*tail.bytes).substr(tail.bytes->size() - footer_bytes, footer_bytes - sizeof(uint64_t));
  if (Hash64(bytes) != trailer.checksum) return std::nullopt;

  Sidecar sidecar;
  sidecar.tag_ = tag;
  sidecar.store_ = &store;
  sidecar.location_ = location;
  sidecar.size_bytes_ = tail.file_size;
  sidecar.files_ = LoadAll<IndexedFile>(bytes.substr(0, files_bytes));
  sidecar.pages_ = LoadAll<SidecarPage>(bytes.substr(files_bytes, pages_bytes));
  sidecar.first_blocks_ = {0};
  for (const IndexedFile& file : sidecar.files_)
    sidecar.first_blocks_.push_back(sidecar.first_blocks_.back() + file.blocks);
  sidecar.page_offsets_ = {0};
  for (const SidecarPage& page : sidecar.pages_)
    sidecar.page_offsets_.push_back(sidecar.page_offsets_.back() + page.bytes);
  if (sidecar.page_offsets_.back() + footer_bytes != tail.file_size) return std::nullopt;
  return sidecar;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kNotFound) throw;
  return std::nullopt;
}

bool Sidecar::Find(std::span<const uint32_t> hashes, const Visit& visit) const {
  const uint64_t blocks = first_blocks_.back();
  std::vector<size_t> pages;
  for (const uint64_t hash : hashes) {
    const size_t after = std::ranges::upper_bound(pages_, hash * blocks, {}, &SidecarPage::first) - pages_.begin();
    for (size_t page = std::max<size_t>(after, 1) - 1; page < pages_.size() && pages_[page].first < (hash + 1) * blocks;
         ++page) {
      if (pages.empty() || pages.back() < page) pages.push_back(page);
    }
  }
  return ReadPages(pages, [&](std::span<const uint64_t> numbers) {
    auto hash = std::ranges::lower_bound(hashes, numbers[0] / blocks);
    for (const uint64_t number : numbers) {
      while (hash != hashes.end() && number >= (uint64_t{*hash} + 1) * blocks) ++hash;
      if (hash != hashes.end() && number >= *hash * blocks) VisitEntry(number, visit);
    }
  });
}

bool Sidecar::ForEach(const Visit& visit) const {
  return ReadPages(AllPages(), [&](std::span<const uint64_t> numbers) {
    for (const uint64_t number : numbers) VisitEntry(number, visit);
  });
}

bool Sidecar::IsIntact() const { return ReadPages(AllPages(), nullptr); }

void Sidecar::VisitEntry(uint64_t number, const Visit& visit) const {
  const uint64_t block = number % first_blocks_.back();
  const size_t file = std::ranges::upper_bound(first_blocks_, block) - first_blocks_.begin() - 1;
  visit(number / first_blocks_.back(), file, block - first_blocks_[file]);
}

bool Sidecar::ReadPages(const std::vector<size_t>& pages,
                        const std::function<void(std::span<const uint64_t>)>& consume) const try {
  constexpr size_t kPagesAtOnce = 64;
  for (const auto some : pages | std::views::chunk(kPagesAtOnce)) {
    std::vector<Extent> extents;
    for (const size_t page : some) extents.push_back({page_offsets_[page], pages_[page].bytes});
    for (const auto& [page, fetch] : std::views::zip(some, storage::FetchRanges(*store_, location_, tag_, extents))) {
      const BufferPtr bytes = fetch();
      if (Hash64(std::string_view(*bytes)) != pages_[page].checksum) return false;
      if (consume) consume(DecodePage(pages_[page], LoadAll<uint64_t>(std::string_view(*bytes))));
    }
  }
  return true;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kNotFound) throw;
  return false;
}

}  // namespace meltrun::table
