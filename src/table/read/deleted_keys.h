#pragma once

#include <span>
#include <vector>

#include "base/huge_pages.h"
#include "table/keys.h"
#include "table/read/key_grid.h"

namespace meltrun::table {

// An in-memory lookup table for equality deletes. It maps each deleted key to the rank of its newest delete, where rank
// 1 is the lowest sequence number among the deletes, rank 2 the next, and so on. Keys on the grid are stored in an
// array, which is several times faster than the hash table that holds the others.
class DeletedKeys {
 public:
  // What to allocate for.
  struct Sizing {
    int64_t keys = 0;  // An estimate of the most keys that will be added.
    KeyGrid grid;      // With no cells, all keys go to the hash table.

    // With a grid over integer columns of these bounds, unless that would take much more memory than a hash table.
    static Sizing Within(std::vector<KeyGrid::Bounds> columns, int64_t keys);
    int64_t bytes() const;  // The memory that this takes.
  };

  explicit DeletedKeys(Sizing sizing);

  // Adds the key of each row. Ranks start at 1, and must fit 16 bits if there is a grid.
  void Add(const arrow::ArrayVector& columns, uint32_t rank);
  // Clears the `live` flag of each row whose key has a delete of a rank above `rank`.
  void ClearDeleted(const arrow::ArrayVector& columns, uint32_t rank, std::span<uint8_t> live) const;

  // Grows the hash table at once for this many more keys.
  void Reserve(int64_t keys);

  // These two use only the hash table, so they are for keys that are not on the grid. An absent key has rank 0.
  void Add(const Key& key, uint32_t rank);
  uint32_t RankOf(const Key& key) const { return slots_[SlotOf(key)].rank; }

 private:
  template <class T>
  using Array = std::vector<T, HugePageAllocator<T>>;

#pragma pack(push, 4)
  // A slot of the open-addressing hash table, where a probe costs one cache miss. Rank 0 marks a free slot.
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
  Array<uint16_t> dense_;  // The rank for each cell of the grid, and an extra 0 for keys outside the grid.
  Array<Slot> slots_;
  size_t slots_used_ = 0;
  // A Bloom filter of the keys in `slots_`. It fits the processor's cache, and rejects most rows, as few are deleted.
  Array<uint64_t> filter_;
};

}  // namespace meltrun::table
