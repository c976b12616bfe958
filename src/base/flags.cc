#include "base/flags.h"

#include <array>

#include "base/error.h"

namespace meltrun {
namespace {

uint8_t EightAsBits(const uint8_t* flags) {
  uint64_t eight = 0;
  std::memcpy(&eight, flags, sizeof eight);
  return eight * 0x0102040810204080 >> 56U;  // Gathers the lowest bit of each byte.
}

struct SetBits {
  std::array<int32_t, 8> places{};
  size_t count = 0;
};

constexpr std::array<SetBits, 256> kSetBits = [] {
  std::array<SetBits, 256> table;
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    for (int bit = 0; bit < 8; ++bit) {
      if ((byte >> bit & 1U) != 0) table[byte].places[table[byte].count++] = bit;
    }
  }
  return table;
}();

}  // namespace

BufferPtr PackFlags(std::span<const uint8_t> flags) {
  BufferPtr bits = Unwrap(arrow::AllocateEmptyBitmap(std::ssize(flags)));
  uint8_t* out = bits->mutable_data();
  size_t row = 0;
  for (; row + 8 <= flags.size(); row += 8) out[row / 8] = EightAsBits(&flags[row]);
  for (; row < flags.size(); ++row) out[row / 8] |= flags[row] << row % 8;
  return bits;
}

size_t ListFlagged(std::span<const uint8_t> flags, int32_t* rows) {
  size_t count = 0;
  int32_t row = 0;
  for (; row + 8 <= std::ssize(flags); row += 8) {
    const SetBits& set = kSetBits[EightAsBits(&flags[row])];
    std::array<int32_t, 8> own = set.places;
    for (int32_t& place : own) place += row;
    std::memcpy(rows + count, own.data(), sizeof own);
    count += set.count;
  }
  for (; row < std::ssize(flags); ++row) {
    if (flags[row] != 0) rows[count++] = row;
  }
  return count;
}

std::vector<int32_t> FlaggedRows(std::span<const uint8_t> flags) {
  std::vector<int32_t> rows(flags.size());
  rows.resize(ListFlagged(flags, rows.data()));
  return rows;
}

}  // namespace meltrun
