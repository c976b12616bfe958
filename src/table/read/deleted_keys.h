#pragma once

#include <span>
#include <vector>

#include "base/huge_pages.h"
#include "table/keys.h"
#include "table/read/key_grid.h"

namespace meltrun::table {

// For each deleted key, the rank of its newest delete: 1 for the lowest sequence number among the deletes, and so on.
// Those on a grid get an array, which is several times faster than the hash table that the others get.
class DeletedKeys {
 public:
  struct Shape {
    int64_t keys = 0;  // About this many are added, at most.
    KeyGrid grid;

    int64_t bytes() const;
  };

  explicit DeletedKeys(Shape shape);

  // Ranks start at 1, and with a grid must fit 16 bits.
  void Add(const arrow::ArrayVector& columns, uint32_t rank);
  // Clears `live` for each key that has a delete above `rank`.
  void ClearDeleted(const arrow::ArrayVector& columns, uint32_t rank, std::span<uint8_t> live) const;

  // For keys that are not on the grid.
  void Add(const Key& key, uint32_t rank);
  uint32_t RankOf(const Key& key) const { return slots_[SlotOf(key)].rank; }

 private:
  template <class T>
  using Array = std::vector<T, HugePageAllocator<T>>;

  // Unlike a general hash map's, a probe of these costs one trip to memory. Rank 0 marks a free one.
#pragma pack(push, 4)
  struct Slot {
    uint64_t high = 0;
    uint64_t low = 0;
    uint32_t rank = 0;

    Key key() const { return {high, low}; }
  };
#pragma pack(pop)

  void MakeRoomFor(int64_t keys);
  size_t SlotOf(const Key& key) const;
  void Prefetch(const Key& key) const;

  KeyGrid grid_;
  Array<uint16_t> dense_;  // By cell, with a last one that stays 0.
  Array<Slot> slots_;
  size_t slots_used_ = 0;
  // A Bloom filter of the slots. It fits the processor's cache, and most rows are not deleted.
  Array<uint64_t> filter_;
};

}  // namespace meltrun::table
