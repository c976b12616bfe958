#include "table/read/deleted_keys.h"

#include "base/flags.h"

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
uint64_t FilterBits(uint64_t hash) {
  return 1ULL << (hash & 63U) | 1ULL << (hash >> 6U & 63U) | 1ULL << (hash >> 12U & 63U);
}

}  // namespace

int64_t DeletedKeys::Shape::bytes() const {
  const size_t hashed_bytes = SlotsFor(keys) * sizeof(Slot) + FilterWordsFor(keys) * sizeof(uint64_t);
  return static_cast<int64_t>(dense_count > 0 ? dense_count * sizeof(uint16_t) : hashed_bytes);
}

DeletedKeys::DeletedKeys(Shape shape) : first_dense_(shape.first_dense), dense_(shape.dense_count) {
  MakeRoomFor(dense_.empty() ? shape.keys : 0);
}

void DeletedKeys::MakeRoomFor(int64_t keys) {
  const Array<Slot> old = std::exchange(slots_, Array<Slot>(SlotsFor(keys)));
  filter_.assign(FilterWordsFor(keys), 0);
  slots_used_ = 0;
  for (const Slot& slot : old) {
    if (slot.rank != 0) Add(slot.key, slot.rank);
  }
}

// The key's slot, or the free one that it would take.
size_t DeletedKeys::SlotOf(const Key& key) const {
  size_t place = PlaceAmong(slots_.size(), Mixed(key));
  while (slots_[place].rank != 0 && slots_[place].key != key) place = place + 1 == slots_.size() ? 0 : place + 1;
  return place;
}

void DeletedKeys::Prefetch(const Key& key) const {
  const size_t place = PlaceAmong(slots_.size(), Mixed(key));
  __builtin_prefetch(&slots_[place]);
  __builtin_prefetch(&slots_[std::min(place + 2, slots_.size() - 1)].rank);
}

void DeletedKeys::Add(const Key& key, uint32_t rank) {
  if (IsDense(key)) {
    uint16_t& newest = dense_[key.low - first_dense_];
    newest = std::max<uint16_t>(newest, rank);
    return;
  }
  if (slots_used_ > slots_.size() / 4 * 3) MakeRoomFor(std::ssize(slots_));
  Slot& slot = slots_[SlotOf(key)];
  slots_used_ += slot.rank == 0 ? 1 : 0;
  slot = {key, std::max(slot.rank, rank)};
  filter_[PlaceAmong(filter_.size(), Mixed(key))] |= FilterBits(Mixed(key));
}

void DeletedKeys::Add(std::span<const Key> keys, uint32_t rank) {
  for (size_t i = 0; i < keys.size(); ++i) {
    if (dense_.empty() && i + kPrefetchDistance < keys.size()) Prefetch(keys[i + kPrefetchDistance]);
    Add(keys[i], rank);
  }
}

uint32_t DeletedKeys::RankOf(const Key& key) const {
  return IsDense(key) ? dense_[key.low - first_dense_] : slots_[SlotOf(key)].rank;
}

void DeletedKeys::ClearDeleted(std::span<const Key> keys, uint32_t rank, std::span<uint8_t> live) const {
  const std::span dense = dense_;
  const std::span filter = filter_;
  const uint64_t first = first_dense_;
  std::vector<uint8_t> suspected(keys.size());
  uint8_t* marks = suspected.data();
  for (size_t i = 0; i < keys.size(); ++i) {
    if (const uint64_t place = keys[i].low - first; place < dense.size() && keys[i].high == 0) {
      live[i] &= dense[place] <= rank ? 1 : 0;
    } else {
      const uint64_t hash = Mixed(keys[i]);
      marks[i] = live[i] & ((FilterBits(hash) & ~filter[PlaceAmong(filter.size(), hash)]) == 0 ? 1 : 0);
    }
  }
  if (slots_used_ == 0) return;
  const std::vector<int32_t> suspects = FlaggedRows(suspected);
  for (size_t i = 0; i < suspects.size(); ++i) {
    if (i + kPrefetchDistance < suspects.size()) Prefetch(keys[suspects[i + kPrefetchDistance]]);
    live[suspects[i]] = RankOf(keys[suspects[i]]) <= rank ? 1 : 0;
  }
}

}  // namespace meltrun::table
