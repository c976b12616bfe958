#include "connectors/files/record_samples.h"

#include <re2/re2.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "base/hash.h"

namespace meltrun::ingest {
namespace {

constexpr const char* kSamplesMember = "samples";
constexpr size_t kSampleDigits = 10;

std::string SampleText(uint64_t hash) { return hash == 0 ? "" : fmt::format("{:0{}x}", hash, kSampleDigits); }

uint64_t SampleOf(const Block& block, size_t record) {
  constexpr size_t kBytesMax = 64 * kKiB;
  std::string text;
  if (block.rows) {
    for (const ArrayPtr& column : block.rows->columns())
      text += column->Slice(static_cast<int64_t>(record), 1)->ToString();
  } else {
    // Only the end of a long record is hashed, since change events all start with the same schema.
    const std::string_view value = block.records[record].value;
    for (const char c : value.substr(value.size() - std::min(value.size(), kBytesMax))) {
      if (c == ' ' || c == '"' || c == '\r' || c == '\n') continue;
      text += c == ';' || c == '\t' || c == '|' ? ',' : c;
    }
  }
  static const RE2 kZeroFraction(R"((\d)\.0+\b)", RE2::Latin1);  // pandas saves 5 as 5.0 if its column has a null.
  if (text.contains(".0")) RE2::GlobalReplace(&text, kZeroFraction, "\\1");
  return std::max<uint64_t>(1, Hash64(text) >> (64 - 4 * kSampleDigits));
}

}  // namespace

RecordSamples RecordSamples::In(const Json& position) {
  RecordSamples samples;
  const std::string text = OptionalMember<std::string>(position, kSamplesMember).value_or("");
  for (size_t slot = 0; slot <= kLast && (slot + 1) * kSampleDigits <= text.size(); ++slot)
    std::from_chars(&text[slot * kSampleDigits], &text[(slot + 1) * kSampleDigits], samples.hashes_[slot], 16);
  return samples;
}

void RecordSamples::StoreIn(Json& position) const {
  std::string text = StartKey(2);
  for (const Slot slot : {kMiddle, kLast}) {
    if (const std::string sample = SampleText(hashes_[slot]); !text.contains(sample)) text += sample;
  }
  if (!text.empty()) position[kSamplesMember] = text;
}

void RecordSamples::Add(const Block& block, size_t count, int64_t block_offset) {
  if (count == 0) return;
  size_t next = 0;
  for (const Slot slot : {kFirst, kSecond}) {
    if (hashes_[slot] == 0 && next < count) hashes_[slot] = SampleOf(block, next++);
  }
  // The middle sample is the first record at or after the last offset that is a power of two.
  const std::span records = std::span(block.records).first(count);
  const auto middle = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(records.back().offset)));
  if (middle >= block_offset)
    hashes_[kMiddle] =
        SampleOf(block, std::ranges::lower_bound(records, middle, {}, &Record::offset) - records.begin());
  hashes_[kLast] = SampleOf(block, count - 1);
}

std::string RecordSamples::StartKey(size_t count) const {
  return SampleText(hashes_[kFirst]) + (count > 1 ? SampleText(hashes_[kSecond]) : "");
}

RecordSamples::Overlap RecordSamples::SearchIn(Source& file) const {
  // Decoded rows are hashed through their text, which is slow.
  constexpr int64_t kDecodedRowsMax = 100'000;
  std::set<uint64_t> sought(std::from_range, hashes_);
  sought.erase(0);
  Overlap overlap{.samples = std::ssize(sought)};
  while (!sought.empty() && !file.ended()) {
    const std::shared_ptr<const Block> block = file.Next({});
    for (size_t record = 0; block && record < block->records.size(); ++record) {
      overlap.found += static_cast<int64_t>(sought.erase(SampleOf(*block, record)));
      if (++overlap.records == kDecodedRowsMax && block->rows) return overlap;
    }
  }
  return overlap;
}

}  // namespace meltrun::ingest
