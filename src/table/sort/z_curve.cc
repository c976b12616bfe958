#include "table/sort/z_curve.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/bytes.h"
#include "table/keys.h"

namespace meltrun::table {
namespace {

constexpr size_t kQuantiles = 4096;  // Few enough to be searched in the processor's cache.

// Like std::lower_bound, but without branches.
size_t CountBelow(std::span<const uint64_t> sorted, uint64_t value) {
  const size_t first = CountBefore(sorted.size(), [&](size_t index) { return sorted[index] < value; });
  return first + (sorted[first] < value ? 1 : 0);
}

}  // namespace

Ranks::Ranks(std::vector<std::string> sample) : keys_(std::move(sample)) {
  if (keys_.empty()) keys_.emplace_back();
  std::ranges::sort(keys_);
  keys_ =
      std::vector(std::from_range, keys_ | std::views::stride(1 + keys_.size() / kQuantiles) | std::views::as_rvalue);
  prefix_size_ = std::ranges::mismatch(keys_.front(), keys_.back()).in1 - keys_.front().begin();
  for (size_t i = 0; i < keys_.size(); ++i) {
    if (i > 0 && keys_[i] == keys_[i - 1]) continue;
    heads_.push_back(HeadOf(std::string_view(keys_[i]).substr(prefix_size_)));
    shares_.push_back(i * UINT32_MAX / keys_.size());
  }
  shares_.push_back(UINT32_MAX);
  keys_.erase(std::ranges::unique(keys_).begin(), keys_.end());
}

uint32_t Ranks::Of(std::string_view key) const {
  key = key.substr(0, kSampledKeyBytesMax);
  if (!key.starts_with(std::string_view(keys_[0]).substr(0, prefix_size_))) return key < keys_[0] ? 0 : UINT32_MAX;
  const uint64_t head = HeadOf(key.substr(prefix_size_));
  size_t index = CountBelow(heads_, head);
  if (index == heads_.size() || heads_[index] != head) return shares_[index];
  if (index + 1 < heads_.size() && heads_[index + 1] == head) {
    const auto ties_end = keys_.begin() + (std::ranges::upper_bound(heads_, head) - heads_.begin());
    index = std::lower_bound(keys_.begin() + static_cast<int64_t>(index), ties_end - 1, key) - keys_.begin();
  }
  const std::strong_ordering order = key <=> keys_[index];
  if (std::is_eq(order)) return std::midpoint(shares_[index], shares_[index + 1]);
  return shares_[std::is_lt(order) ? index : index + 1];
}

ZCurve::ZCurve(const KeySample& sample, size_t columns, int64_t files) : strips_(columns, 1) {
  for (size_t column = 0; column < columns; ++column) {
    const auto key_of = [&](const std::vector<std::string>& row) { return row.at(column); };
    columns_.emplace_back(std::vector(std::from_range, sample | std::views::transform(key_of)));
  }
  constexpr int64_t kCellsMax = 16'384;  // The sample could not place more.
  while (cells() < std::min(files, kCellsMax)) ++*std::ranges::min_element(strips_);
  cell_bits_ = std::bit_width(strips_[0] - 1);
}

int64_t ZCurve::cells() const { return static_cast<int64_t>(std::ranges::fold_left(strips_, 1ULL, std::multiplies())); }

std::vector<uint64_t> ZCurve::PositionsOf(const std::vector<SortKeys>& keys) const {
  const size_t count = columns_.size();
  const size_t bytes = sizeof(uint64_t) / count;  // That each column has of a position.
  std::array<uint64_t, 256> spread{};             // A byte's bits, `count` apart from the top down.
  for (size_t byte = 0; byte < spread.size(); ++byte) {
    for (size_t bit = 0; bit < 8; ++bit) spread[byte] |= (byte >> (7 - bit) & 1U) << (63 - bit * count);
  }
  std::vector<uint64_t> positions(keys[0]->length());
  for (size_t column = 0; column < count; ++column) {
    for (int64_t row = 0; uint64_t& position : positions) {
      const uint64_t scaled = columns_[column].Of(keys[column]->GetView(row++)) * strips_[column] >> cell_bits_;
      for (size_t i = 0; i < bytes; ++i) position |= spread[scaled >> (24 - 8 * i) & 0xffU] >> (8 * i * count + column);
    }
  }
  return positions;
}

}  // namespace meltrun::table
