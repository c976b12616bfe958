#pragma once

#include <compare>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "base/arrow.h"

namespace meltrun::table {

// A row's key in 128 bits. It holds the value itself if the key is one or two integer, date or time columns, or one
// decimal or UUID. Otherwise, or if a column is null, it is an XXH3 hash. Promoting a column's type does not change its
// keys. Null equals null.
struct Key {
  uint64_t high = 0;
  uint64_t low = 0;

  __uint128_t whole() const { return static_cast<__uint128_t>(high) << 64U | low; }
  auto operator<=>(const Key& other) const { return whole() <=> other.whole(); }
  bool operator==(const Key&) const = default;

  template <class State>
  friend State AbslHashValue(State state, const Key& key) {
    return State::combine(std::move(state), key.high, key.low);
  }
};

// Encodes an integer as one word of a Key; a single-column key uses the low word. The sign bit is flipped, so that keys
// sort in numeric order and consecutive ids stay together in the key index.
inline uint64_t KeyWord(int64_t value) { return static_cast<uint64_t>(value) ^ 1ULL << 63U; }

// Returns the 128-bit XXH3 hash of `bytes`.
Key HashedKey(std::string_view bytes);

// Returns the key of each row. There must be at least one column.
std::vector<Key> KeysOf(const arrow::ArrayVector& columns);

// Binary search for the first index in [0, size) at which `is_before` is false, or size - 1 if there is none. It has no
// branches, which the processor would mispredict half of the time.
template <class IsBefore>
size_t CountBefore(size_t size, IsBefore is_before) {
  size_t first = 0;
  for (; size > 1; size -= size / 2) first += size / 2 * is_before(first + size / 2 - 1);
  return first;
}

}  // namespace meltrun::table
