#pragma once

#include <span>
#include <vector>

#include "base/huge_pages.h"
#include "table/keys.h"

namespace meltrun::table {

// For each deleted key, the rank of its newest delete: 1 for the lowest sequence number among the deletes, and so on.
// Ids that lie close together get an array, which is several times faster than the hash table that the others get.
class DeletedKeys {
 public:
  struct Shape {
    int64_t keys = 0;  // About this many are added, at most.
    // The keys that get the array: those with 0 for their high word, from this low word on.
    uint64_t first_dense = 0;
    uint64_t dense_count = 0;

    int64_t bytes() const;
  };

  explicit DeletedKeys(Shape shape);

  // Ranks start at 1, and with an array must fit 16 bits.
  void Add(const Key& key, uint32_t rank);
  void Add(std::span<const Key> keys, uint32_t rank);
  uint32_t RankOf(const Key& key) const;
  // Clears `live` for each key that has a delete above `rank`.
  void ClearDeleted(std::span<const Key> keys, uint32_t rank, std::span<uint8_t> live) const;

 private:
  template <class T>
  using Array = std::vector<T, HugePageAllocator<T>>;

  // Unlike a general hash map's, a probe of these costs one trip to memory. Rank 0 marks a free one.
  struct Slot {
    Key key;
    uint32_t rank = 0;
  };

  bool IsDense(const Key& key) const { return key.high == 0 && key.low - first_dense_ < dense_.size(); }
  void MakeRoomFor(int64_t keys);
  size_t SlotOf(const Key& key) const;
  void Prefetch(const Key& key) const;

  uint64_t first_dense_;
  Array<uint16_t> dense_;
  Array<Slot> slots_;
  size_t slots_used_ = 0;
  Array<uint64_t>
      filter_;  // A Bloom filter of the slots. It fits the processor's cache, and most rows are not deleted.
};

}  // namespace meltrun::table
