#pragma once

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <vector>

#include "table/keys.h"

namespace meltrun::table {

// Stably sorts `items` by the Key that `key_of` returns. It is a radix sort on the highest bits in which the keys
// differ, which is several times faster than a comparison sort.
template <class Item, class KeyOf>
void SortByKey(std::span<Item> items, KeyOf key_of) {
  constexpr size_t kCountedMin = 64;
  constexpr unsigned kDigitBitsMax = 11;
  const auto whole = [&](const Item& item) { return std::invoke(key_of, item).whole(); };
  if (std::ranges::is_sorted(items, {}, whole)) return;
  if (items.size() < kCountedMin) {
    for (auto next = items.begin() + 1; next != items.end(); ++next)
      std::rotate(std::ranges::upper_bound(items.begin(), next, whole(*next), {}, whole), next, next + 1);
    return;
  }

  __uint128_t differing = 0;
  for (const Item& item : items) differing |= whole(item) ^ whole(items[0]);
  const auto high = static_cast<uint64_t>(differing >> 64U);
  const unsigned top = high != 0 ? 64 + std::bit_width(high) : std::bit_width(static_cast<uint64_t>(differing));
  const unsigned bits = top <= 3 * kDigitBitsMax ? top : std::bit_width(items.size()) + 4;
  const unsigned passes = (bits + kDigitBitsMax - 1) / kDigitBitsMax;
  const unsigned digit_bits = (bits + passes - 1) / passes;
  const unsigned bottom = top - bits;

  std::vector<Item> spare(items.size());
  std::span<Item> from = items;
  std::span<Item> to = spare;
  for (unsigned shift = bottom; shift < top; shift += digit_bits, std::swap(from, to)) {
    const auto digit = [&](const Item& item) { return static_cast<size_t>(whole(item) >> shift) % (1U << digit_bits); };
    std::vector<uint32_t> starts(1U << digit_bits);
    for (const Item& item : from) ++starts[digit(item)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0U);
    for (const Item& item : from) to[starts[digit(item)]++] = item;
  }
  if (from.data() != items.data()) std::ranges::copy(from, items.begin());
  spare = std::vector<Item>();

  for (size_t first = 0, end = 0; bottom > 0 && first < items.size(); first = end) {
    for (end = first + 1; end < items.size() && (whole(items[end]) ^ whole(items[first])) >> bottom == 0;) ++end;
    if (end - first > 1) SortByKey(items.subspan(first, end - first), key_of);
  }
}

}  // namespace meltrun::table
