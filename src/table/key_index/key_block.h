#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "table/keys.h"

namespace meltrun::table {

// Stands for a row whose id is not stored in its file, but is the file's first row id plus the row's position.
inline constexpr int64_t kInheritedRowId = -1;

// An entry of the key index: a key, and where one row with that key is.
struct KeyEntry {
  Key key;
  int64_t row_id = kInheritedRowId;
  uint32_t file = 0;      // The row's data file, as an index into the list that its KeyRun has.
  uint32_t position = 0;  // The row's position in that file.
};

// A view of up to kEntriesMax sorted entries, which can be searched without unpacking them. Each member of KeyEntry is
// stored as a bit-packed column of differences from its smallest value.
class KeyBlock {
 public:
  static constexpr size_t kEntriesMax = 256;

  // Encodes the entries as one block at the end of `out`.
  static void Append(std::string& out, std::span<const KeyEntry> sorted);

  // `bytes` are what Append wrote, and must outlive this object.
  explicit KeyBlock(std::string_view bytes);

  size_t size() const { return size_; }
  Key KeyAt(size_t index) const { return {columns_[kHigh][index], columns_[kLow][index]}; }
  KeyEntry operator[](size_t index) const {
    return {KeyAt(index), static_cast<int64_t>(columns_[kRowId][index] - 1),
            static_cast<uint32_t>(columns_[kFile][index]), static_cast<uint32_t>(columns_[kPosition][index])};
  }
  // Returns the index of the first entry whose key is not less than `key`. `key` must not exceed the block's last key.
  size_t LowerBound(const Key& key) const;

 private:
  enum Member : uint8_t { kHigh, kLow, kRowId, kFile, kPosition, kMembers };

  struct Column {
    const char* packed;
    uint64_t least;
    uint64_t mask;
    size_t width;

    uint64_t operator[](size_t index) const {
      uint64_t word = 0;
      std::memcpy(&word, packed + index * width / 8, sizeof word);
      return least + (word >> (index * width % 8) & mask);
    }
  };

  size_t size_;
  std::array<Column, kMembers> columns_{};
};

}  // namespace meltrun::table
