#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "iceberg/data_file.h"
#include "iceberg/sort_order.h"

namespace meltrun::table {

// An order for a partition's rows: linear (by one field after another), or a Z-order through all of the fields.
struct RowOrder {
  iceberg::SortOrder fields;
  bool is_z = false;

  // Both parse a list of columns like "region,created_at", and throw a usage error if it is invalid. A Z-order of one
  // column becomes a linear order.
  static RowOrder Linear(std::string_view text, const iceberg::Type& row);
  static RowOrder Z(std::string_view text, const iceberg::Type& row);

  // Whether the order has fields, and all of them can be computed for rows of this type.
  bool Fits(const iceberg::Type& row) const;
  // For example, "Z-order by a, b".
  std::string Describe(const iceberg::Type& row) const;
  // The field ids of the columns that the order reads.
  std::vector<int> SourceIds() const;

  Json ToJson() const;
  static RowOrder FromJson(const Json& json);

  bool operator==(const RowOrder&) const = default;
};

// How well a file is sorted in some order. Iceberg can record only the table's own sort orders, so this is stored in
// the file's name.
enum class SortState {
  kUnsorted,
  kProvisional,  // Sorted together with some files, but not with all of the settled files that it overlaps.
  kSettled,      // Sorted together with the settled files around it, so it barely overlaps them.
};

// A sample of a partition's rows. Each row is given as its sort key for each field of an order.
using KeySample = std::vector<std::vector<std::string>>;
inline constexpr size_t kSampledKeyBytesMax = 1024;  // Sampled keys are truncated to this length.

// Describes a sort that is divided among tasks. All members but `task_fraction` are the same for every task.
struct SortDivision {
  KeySample sample;
  int64_t files = 0;  // The number of output files expected from all parts together.
  size_t parts = 0;   // The number of ranges that the order is cut into.
  // Where this task's input lies within the whole input, from 0 to 1. A value that spans several parts goes to the part
  // at this fraction, which keeps the sort stable.
  double task_fraction = 0;
};

// How a rewrite sorts its rows.
struct Sorting {
  RowOrder order;
  SortState state = SortState::kSettled;  // What the output files are marked as.
  // If set, the index of a field whose nulls and NaNs get separate files. Only for a linear order in which every
  // earlier field has a single value.
  std::optional<size_t> null_split_field;
  std::shared_ptr<const SortDivision> division;  // Null unless the sort is divided among tasks.
};

// The text before the extension in a sorted file's name, which encodes the order and the state.
std::string SortedFileSuffix(const RowOrder& order, SortState state);
// Whether the file's name marks it as settled, in whichever order.
bool IsSettled(const iceberg::DataFile& file);

}  // namespace meltrun::table
