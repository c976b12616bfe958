#include "parquet/encodings.h"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>

#include "base/bit_packing.h"
#include "base/bytes.h"

namespace meltrun::parquet {
namespace {

void AppendLiterals(std::string& out, std::span<const uint32_t> values, int width) {
  constexpr size_t kGroupsMax = 63;  // As other writers keep to, so that no reader is surprised.
  for (const auto part : values | std::views::chunk(8 * kGroupsMax)) {
    const size_t groups = (part.size() + 7) / 8;
    AppendVarint(out, groups << 1U | 1U);
    AppendPacked<uint32_t>(out, part, 8 * groups, width);
  }
}

}  // namespace

void AppendRun(std::string& out, uint32_t value, size_t count, int width) {
  AppendVarint(out, count << 1U);
  out += LittleBytes(value).substr(0, (width + 7) / 8);
}

void AppendHybrid(std::string& out, std::span<const uint32_t> values, int width) {
  constexpr size_t kRunMin = 16;
  size_t written = 0;
  // Packed values come in eights, so a run can start only at every eighth.
  for (size_t start = 0; start + kRunMin <= values.size();) {
    size_t end = start + 1;
    while (end < values.size() && values[end] == values[start]) ++end;
    if (end - start < kRunMin) {
      start += 8;
      continue;
    }
    AppendLiterals(out, values.subspan(written, start - written), width);
    AppendRun(out, values[start], end - start, width);
    written = start = end;
  }
  AppendLiterals(out, values.subspan(written), width);
}

template <class Integer>
void AppendDeltas(std::string& out, std::span<const Integer> values) {
  using Word = std::make_unsigned_t<Integer>;  // Differences wrap around.
  constexpr size_t kMiniblocks = 4;
  constexpr size_t kMiniblockSize = 8 * sizeof(Integer);
  std::array<Word, kMiniblocks * kMiniblockSize> deltas{};
  for (const size_t number : {deltas.size(), kMiniblocks, values.size()}) AppendVarint(out, number);
  AppendVarint(out, ToZigzag(values.empty() ? 0 : values[0]));
  for (size_t first = 1; first < values.size(); first += deltas.size()) {
    const size_t count = std::min(deltas.size(), values.size() - first);
    Integer least = std::numeric_limits<Integer>::max();
    for (size_t i = 0; i < count; ++i) {
      deltas[i] = static_cast<Word>(values[first + i]) - static_cast<Word>(values[first + i - 1]);
      least = std::min(least, static_cast<Integer>(deltas[i]));
    }
    std::fill(deltas.begin() + count, deltas.end(), least);
    AppendVarint(out, ToZigzag(least));
    const size_t widths = out.size();
    out.append(kMiniblocks, 0);
    for (size_t i = 0; i < kMiniblocks; ++i) {
      const std::span<Word, kMiniblockSize> miniblock(&deltas[i * kMiniblockSize], kMiniblockSize);
      Word bits = 0;
      for (Word& delta : miniblock) bits |= delta -= static_cast<Word>(least);
      out[widths + i] = static_cast<char>(std::bit_width(bits));
      AppendPacked<Word>(out, miniblock, kMiniblockSize, std::bit_width(bits));
    }
  }
}

template void AppendDeltas(std::string&, std::span<const int32_t>);
template void AppendDeltas(std::string&, std::span<const int64_t>);

}  // namespace meltrun::parquet
