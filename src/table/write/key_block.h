#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "table/keys.h"

namespace meltrun::table {

inline constexpr int64_t kInheritedRowId = -1;

struct KeyEntry {
  Key key;
  int64_t row_id = kInheritedRowId;
  uint32_t file = 0;  // An index into the run's files.
  uint32_t position = 0;
};

// A few sorted entries, which can be searched as they are stored. Each member is a column of differences from its
// least value, with as many bits as the greatest needs.
class KeyBlock {
 public:
  static constexpr size_t kEntriesMax = 256;

  static void Append(std::string& out, std::span<const KeyEntry> sorted);

  // `bytes` are what Append wrote, and outlive this.
  explicit KeyBlock(std::string_view bytes);

  size_t size() const { return size_; }
  Key KeyAt(size_t index) const { return {columns_[kHigh][index], columns_[kLow][index]}; }
  KeyEntry operator[](size_t index) const {
    return {KeyAt(index), static_cast<int64_t>(columns_[kRowId][index] - 1),
            static_cast<uint32_t>(columns_[kFile][index]), static_cast<uint32_t>(columns_[kPosition][index])};
  }
  // Of the first entry whose key is not less than `key`, which must not be greater than the last.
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
