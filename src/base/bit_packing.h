#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <utility>

namespace meltrun {

// Appends `values` bit-packed at `width` bits each, least significant bit first. Zeros are added to make `padded_count`
// values, which must be a multiple of 8.
template <class Word>
void AppendPacked(std::string& out, std::span<const Word> values, size_t padded_count, unsigned width) {
  if (width == 0) return;
  const size_t start = out.size();
  const size_t end = start + padded_count / 8 * width;
  out.resize(end + sizeof(uint64_t));
  char* next = out.data() + start;
  uint64_t word = 0;
  unsigned filled = 0;
  for (const uint64_t value : values) {
    word |= value << filled;
    filled += width;
    if (filled < 64) continue;
    std::memcpy(std::exchange(next, next + sizeof word), &word, sizeof word);
    filled -= 64;
    word = value >> 1U >> (width - filled - 1);  // In two steps, as a shift by 64 is undefined.
  }
  std::memcpy(next, &word, sizeof word);
  out.resize(end);
}

}  // namespace meltrun
