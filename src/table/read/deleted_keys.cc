#include "table/read/deleted_keys.h"

#include <array>

#include "base/flags.h"
#include "base/units.h"

namespace meltrun::table {
namespace {

constexpr size_t kPrefetchDistance = 16;

size_t SlotsFor(int64_t keys) { return 8 + keys + keys / 2; }
size_t FilterWordsFor(int64_t keys) { return 1 + keys / 8; }

uint64_t Folded(uint64_t a, uint64_t b) {
  const __uint128_t product = __uint128_t{a} * b;
  return static_cast<uint64_t>(product >> 64U) ^ static_cast<uint64_t>(product);
}

// Twice, or ids at even steps would fall into a few runs.
uint64_t Mixed(const Key& key) { return Folded(Folded(key.low, 0x9e3779b97f4a7c15) ^ key.high, 0xc2b2ae3d27d4eb4f); }
size_t PlaceAmong(size_t count, uint64_t hash) { return __uint128_t{hash} * count >> 64U; }
size_t WordAmong(size_t count, uint64_t hash) { return (hash >> 32U) * count >> 32U; }
uint64_t FilterBits(uint64_t hash) {
  return 1ULL << (hash & 63U) | 1ULL << (hash >> 6U & 63U) | 1ULL << (hash >> 12U & 63U);
}

}  // namespace

DeletedKeys::Sizing DeletedKeys::Sizing::Within(std::vector<KeyGrid::Bounds> columns, int64_t keys) {
  constexpr int64_t kSmallGridBytes = 512 * kKiB;  // Worth it however few its keys are.
  const int64_t bytes_max = std::max(Sizing{keys}.bytes(), kSmallGridBytes);
  return {keys, KeyGrid::Over(std::move(columns), bytes_max / int64_t{sizeof(uint16_t)})};
}

int64_t DeletedKeys::Sizing::bytes() const {
  const size_t hashed_bytes = SlotsFor(keys) * sizeof(Slot) + FilterWordsFor(keys) * sizeof(uint64_t);
  return static_cast<int64_t>(grid.cells() > 0 ? grid.cells() * sizeof(uint16_t) : hashed_bytes);
}

DeletedKeys::DeletedKeys(Sizing sizing) : grid_(std::move(sizing.grid)), dense_(grid_.cells() + 1) {
  MakeRoomFor(grid_.cells() == 0 ? sizing.keys : 0);
}

void DeletedKeys::MakeRoomFor(int64_t keys) {
  const Array<Slot> old = std::exchange(slots_, Array<Slot>(SlotsFor(keys)));
  filter_.assign(FilterWordsFor(keys), 0);
  slots_used_ = 0;
  for (const Slot& slot : old) {
    if (slot.rank != 0) Add(slot.key(), slot.rank);
  }
}

void DeletedKeys::Reserve(int64_t keys) {
  const int64_t wanted = static_cast<int64_t>(slots_used_) + keys;
  if (SlotsFor(wanted) > 2 * slots_.size()) MakeRoomFor(wanted);
}

// The key's slot, or the free one that it would take.
size_t DeletedKeys::SlotOf(const Key& key) const {
  size_t place = PlaceAmong(slots_.size(), Mixed(key));
  while (slots_[place].rank != 0 && slots_[place].key() != key) place = place + 1 == slots_.size() ? 0 : place + 1;
  return place;
}

void DeletedKeys::Prefetch(const Key& key) const {
  const size_t place = PlaceAmong(slots_.size(), Mixed(key));
  __builtin_prefetch(&slots_[place]);
  __builtin_prefetch(&slots_[std::min(place + 2, slots_.size() - 1)].rank);
}

void DeletedKeys::Add(const Key& key, uint32_t rank) {
  if (slots_used_ > slots_.size() / 4 * 3) MakeRoomFor(std::ssize(slots_));
  Slot& slot = slots_[SlotOf(key)];
  slots_used_ += slot.rank == 0 ? 1 : 0;
  slot = {key.high, key.low, std::max(slot.rank, rank)};
  filter_[WordAmong(filter_.size(), Mixed(key))] |= FilterBits(Mixed(key));
}

void DeletedKeys::Add(const arrow::ArrayVector& columns, uint32_t rank) {
  const std::vector<uint32_t> cells = grid_.CellsOf(columns);
  const std::vector<Key> keys = std::ranges::contains(cells, grid_.cells()) ? KeysOf(columns) : std::vector<Key>();
  for (size_t i = 0; i < cells.size(); ++i) {
    if (cells[i] < grid_.cells()) {
      dense_[cells[i]] = std::max<uint16_t>(dense_[cells[i]], rank);
      continue;
    }
    if (i + kPrefetchDistance < keys.size()) Prefetch(keys[i + kPrefetchDistance]);
    Add(keys[i], rank);
  }
}

void DeletedKeys::ClearDeleted(const arrow::ArrayVector& columns, uint32_t rank, std::span<uint8_t> live) const {
  if (grid_.cells() > 0) {
    const uint16_t* dense = dense_.data();
    for (size_t i = 0; const uint32_t cell : grid_.CellsOf(columns)) live[i++] &= dense[cell] <= rank ? 1 : 0;
  }
  if (slots_used_ == 0) return;
  const std::vector<Key> all = KeysOf(columns);
  const std::span keys = all;
  const std::span filter = filter_;
  std::vector<uint8_t> suspected(keys.size());
  uint8_t* marks = suspected.data();
  // The filter outgrows the nearest caches, so a lot's words are all asked for before the first is needed.
  std::array<uint64_t, 128> hashes{};
  for (size_t first = 0; first < keys.size(); first += hashes.size()) {
    const size_t count = std::min(hashes.size(), keys.size() - first);
    for (size_t i = 0; i < count; ++i) {
      hashes[i] = Mixed(keys[first + i]);
      __builtin_prefetch(&filter[WordAmong(filter.size(), hashes[i])]);
    }
    for (size_t i = 0; i < count; ++i) {
      const uint64_t missing = FilterBits(hashes[i]) & ~filter[WordAmong(filter.size(), hashes[i])];
      marks[first + i] = live[first + i] & (missing == 0 ? 1 : 0);
    }
  }
  const std::vector<int32_t> suspects = FlaggedRows(suspected);
  for (size_t i = 0; i < suspects.size(); ++i) {
    if (i + kPrefetchDistance < suspects.size()) Prefetch(keys[suspects[i + kPrefetchDistance]]);
    live[suspects[i]] = RankOf(keys[suspects[i]]) <= rank ? 1 : 0;
  }
}

}  // namespace meltrun::table
