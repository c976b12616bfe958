// A block's format: the number of entries; for each column its smallest value, bit width and packed differences; and a
// word of padding, so that an 8-byte load never reads past the end.
#include "table/key_index/key_block.h"

#include <algorithm>
#include <bit>

#include "base/bit_packing.h"
#include "base/bytes.h"

namespace meltrun::table {
namespace {

size_t PaddedCount(size_t count) { return (count + 7) / 8 * 8; }

template <class ValueOf>
void AppendKeyColumn(std::string& out, std::span<const KeyEntry> entries, ValueOf value_of) {
  std::array<uint64_t, KeyBlock::kEntriesMax> room;  // NOLINT(cppcoreguidelines-pro-type-member-init): filled below.
  const std::span values(room.data(), entries.size());
  uint64_t least = UINT64_MAX;
  for (size_t i = 0; i < values.size(); ++i) least = std::min(least, values[i] = value_of(entries[i]));
  uint64_t bits = 0;
  for (uint64_t& value : values) bits |= value -= least;
  // A value may start at any bit of a byte, so one 8-byte load covers at most 57 bits. Wider values are byte-aligned.
  const auto width = static_cast<uint8_t>(std::bit_width(bits) > 57 ? 64 : std::bit_width(bits));
  AppendLittle(out, least);
  AppendLittle(out, width);
  AppendPacked<uint64_t>(out, values, PaddedCount(values.size()), width);
}

}  // namespace

void KeyBlock::Append(std::string& out, std::span<const KeyEntry> sorted) {
  Invariant(!sorted.empty() && sorted.size() <= kEntriesMax);
  AppendLittle(out, static_cast<uint16_t>(sorted.size()));
  AppendKeyColumn(out, sorted, [](const KeyEntry& entry) { return entry.key.high; });
  AppendKeyColumn(out, sorted, [](const KeyEntry& entry) { return entry.key.low; });
  AppendKeyColumn(out, sorted, [](const KeyEntry& entry) { return static_cast<uint64_t>(entry.row_id) + 1; });
  AppendKeyColumn(out, sorted, [](const KeyEntry& entry) { return entry.file; });
  AppendKeyColumn(out, sorted, [](const KeyEntry& entry) { return entry.position; });
  AppendLittle(out, uint64_t{0});
}

KeyBlock::KeyBlock(std::string_view bytes) : size_(LoadLittle<uint16_t>(bytes)) {
  bytes.remove_prefix(sizeof(uint16_t));
  for (Column& column : columns_) {
    column.least = LoadLittle<uint64_t>(bytes);
    column.width = LoadLittle<uint8_t>(bytes.substr(sizeof column.least));
    column.mask = column.width == 64 ? UINT64_MAX : (uint64_t{1} << column.width) - 1;
    bytes.remove_prefix(sizeof column.least + 1);
    column.packed = bytes.begin();
    bytes = bytes.substr(PaddedCount(size_) / 8 * column.width);
  }
}

size_t KeyBlock::LowerBound(const Key& key) const {
  if (const Column& high = columns_[kHigh]; high.width == 0 && high.least == key.high)
    return CountBefore(size_, [&](size_t index) { return columns_[kLow][index] < key.low; });
  return CountBefore(size_, [&](size_t index) { return KeyAt(index).whole() < key.whole(); });
}

}  // namespace meltrun::table
