#pragma once

#include <string>
#include <vector>

#include "table/sort/row_order.h"
#include "table/sort/sort_keys.h"

namespace meltrun::table {

// Estimates, from a sample, the fraction of a column's values that are below a given value. Values are sort keys.
class Ranks {
 public:
  explicit Ranks(std::vector<std::string> sample);

  // Returns the fraction in units of 2^-32. Values equal to `key` count half.
  uint32_t Of(std::string_view key) const;

 private:
  std::vector<std::string> keys_;  // Distinct and ascending.
  size_t prefix_size_ = 0;         // The length of the prefix that all keys share.
  std::vector<uint64_t> heads_;    // The eight bytes after the prefix of each key, as a number.
  std::vector<uint32_t> shares_;   // The fraction below each key, followed by the whole.
};

// A Z curve through the ranks of some columns' values, so that neither their ranges nor their skew matter.
//
// The ranks are scaled to a grid with about one cell for each output file. The curve leaves a cell only once, so files
// that end at cell boundaries have tight bounds in every column.
class ZCurve {
 public:
  ZCurve(const KeySample& sample, size_t columns, int64_t files);

  // Returns each row's position on the curve. `keys` has the rows' sort keys for each column.
  std::vector<uint64_t> PositionsOf(const std::vector<SortKeys>& keys) const;

  int64_t cells() const;
  // Returns the cell that contains a position. Cells are numbered along the curve, with gaps.
  size_t CellAt(uint64_t position) const { return position >> 1U >> (63 - cell_bits_ * columns_.size()); }

 private:
  std::vector<Ranks> columns_;
  std::vector<uint64_t> strips_;  // The number of cells along each column's axis.
  unsigned cell_bits_ = 0;        // The bits needed to number the cells along any axis.
};

}  // namespace meltrun::table
