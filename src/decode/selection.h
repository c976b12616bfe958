#pragma once

#include <string>
#include <vector>

#include "decode/columns.h"

namespace meltrun::ingest {

// Says which columns of its records a route needs, so that decoding can skip the others.
class ColumnSelection {
 public:
  struct Options {
    std::vector<std::string> columns;         // The columns that the table stores. Empty means all.
    std::vector<std::string> filter_columns;  // The columns that filters read. A dot leads into a struct.
    bool may_sample_by_position = false;      // Whether rows without a key are sampled by their records' positions.
  };

  ColumnSelection() = default;
  explicit ColumnSelection(Options options);

  // Whether a filter reads the top-level column `name`.
  bool Consults(std::string_view name) const;
  // Whether the top-level column `name` is decoded: it is selected, consulted, part of the key, or required.
  bool Reads(std::string_view name) const;
  // The columns that the table stores (empty means all), and the top-level columns that filters read.
  const std::vector<std::string>& selected() const { return options_.columns; }
  const std::vector<std::string>& consulted() const { return consulted_; }

  // Adapts the selection to the columns that are known so far. If a filter reads a member of a struct that no record
  // has had yet, the member is added to `columns`.
  void Bind(Columns& columns, const std::vector<std::string>& key);
  // False until every top-level column that a filter reads is known.
  bool is_bound() const { return is_bound_; }
  // Whether each batch needs ChangeBatch::position_hashes.
  bool samples_by_position() const { return samples_by_position_; }

 private:
  Options options_;
  std::vector<std::string> consulted_;
  std::vector<std::string> always_read_;
  bool is_bound_ = false;
  bool samples_by_position_ = false;
};

}  // namespace meltrun::ingest
