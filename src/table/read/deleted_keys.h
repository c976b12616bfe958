#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <vector>

#include "table/keys.h"

namespace meltrun::table {

// For each deleted key, the rank of its newest delete: 1 for the lowest sequence number among the deletes, and so on.
// Ids that lie close together get an array, which is several times faster than the hash table that the others get.
class DeletedKeys {
 public:
  struct Shape {
    int64_t keys = 0;  // At most this many are added.
    // The keys that get the array: those with 0 for their high word, from this low word on.
    uint64_t first_dense = 0;
    uint64_t dense_count = 0;

    int64_t bytes() const;
  };

  explicit DeletedKeys(Shape shape);

  // With an array, ranks must fit 16 bits.
  void Add(const Key& key, uint32_t rank);
  void Add(std::span<const Key> keys, uint32_t rank);
  uint32_t RankOf(const Key& key) const;
  // Clears `live` for each key that has a delete above `rank`.
  void ClearDeleted(std::span<const Key> keys, uint32_t rank, std::span<uint8_t> live) const;

 private:
  bool IsDense(const Key& key) const { return key.high == 0 && key.low - first_dense_ < dense_.size(); }

  uint64_t first_dense_;
  std::vector<uint16_t> dense_;
  absl::flat_hash_map<Key, uint32_t> sparse_;
};

}  // namespace meltrun::table
