#include "table/read/deleted_keys.h"

#include <bit>

namespace meltrun::table {
namespace {

constexpr size_t kPrefetchDistance = 16;

}  // namespace

int64_t DeletedKeys::Shape::bytes() const {
  if (dense_count > 0) return static_cast<int64_t>(dense_count * sizeof(uint16_t));
  const uint64_t slots = std::bit_ceil(static_cast<uint64_t>(keys + keys / 7 + 1));
  return static_cast<int64_t>(slots * (sizeof(std::pair<Key, uint32_t>) + 1));
}

DeletedKeys::DeletedKeys(Shape shape) : first_dense_(shape.first_dense), dense_(shape.dense_count) {
  if (dense_.empty()) sparse_.reserve(shape.keys);
}

void DeletedKeys::Add(const Key& key, uint32_t rank) {
  if (IsDense(key)) {
    uint16_t& newest = dense_[key.low - first_dense_];
    newest = std::max<uint16_t>(newest, rank);
  } else {
    uint32_t& newest = sparse_[key];
    newest = std::max(newest, rank);
  }
}

void DeletedKeys::Add(std::span<const Key> keys, uint32_t rank) {
  for (size_t i = 0; i < keys.size(); ++i) {
    if (dense_.empty() && i + kPrefetchDistance < keys.size()) sparse_.prefetch(keys[i + kPrefetchDistance]);
    Add(keys[i], rank);
  }
}

uint32_t DeletedKeys::RankOf(const Key& key) const {
  if (IsDense(key)) return dense_[key.low - first_dense_];
  const auto found = sparse_.find(key);
  return found == sparse_.end() ? 0 : found->second;
}

void DeletedKeys::ClearDeleted(std::span<const Key> keys, uint32_t rank, std::span<uint8_t> live) const {
  const std::span dense = dense_;
  const uint64_t first = first_dense_;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (dense.empty() && i + kPrefetchDistance < keys.size()) sparse_.prefetch(keys[i + kPrefetchDistance]);
    const uint64_t slot = keys[i].low - first;
    live[i] &= (keys[i].high == 0 && slot < dense.size() ? dense[slot] : RankOf(keys[i])) <= rank ? 1 : 0;
  }
}

}  // namespace meltrun::table
