#pragma once

#include <vector>

#include "base/arrow.h"

namespace meltrun::table {

// Numbers integer keys densely, so that they can index an array. Each key column is one axis of a grid, and each key
// within the columns' bounds is a cell. A default-constructed grid has no cells.
class KeyGrid {
 public:
  struct Bounds {
    int64_t lowest = 0;
    int64_t highest = 0;

    // Widens the bounds to hold all values of a column that is 32 or 64 bits wide.
    void Cover(const arrow::Array& column);
  };

  // Makes a grid from each column's inclusive bounds. Returns a grid with no cells if it would have over `cells_max`.
  static KeyGrid Over(std::vector<Bounds> columns, int64_t cells_max);

  uint32_t cells() const { return cells_; }
  // Returns each row's cell, or cells() for a row that has a null or is out of bounds. Columns are 32 or 64 bits wide.
  std::vector<uint32_t> CellsOf(const arrow::ArrayVector& columns) const;

 private:
  std::vector<Bounds> columns_;
  uint32_t cells_ = 0;
};

}  // namespace meltrun::table
