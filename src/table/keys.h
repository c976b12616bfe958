#pragma once

#include <compare>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "base/arrow.h"

namespace meltrun::table {

// A row's key in 128 bits. It is the key itself for one or two integer, date or time columns and for one decimal or
// UUID, and its XXH3 hash otherwise. A column gives the same keys before and after a promotion. Null equals null.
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

// An integer as a word of a key. With the sign bit flipped, keys sort as their numbers do, and a run of new ids stays
// together in the index. A lone integer is the low word.
inline uint64_t KeyWord(int64_t value) { return static_cast<uint64_t>(value) ^ 1ULL << 63U; }

// Their 128-bit XXH3 hash.
Key HashedKey(std::string_view bytes);

// `columns` are primitives or lists of them, and at least one.
std::vector<Key> KeysOf(const arrow::ArrayVector& columns);

}  // namespace meltrun::table
