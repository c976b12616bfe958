#pragma once

#include <functional>

#include "iceberg/manifest.h"
#include "iceberg/predicate.h"

// Pruning: using statistics to prove that no row of a file or a manifest can match. Unknown statistics prune nothing.
namespace meltrun::iceberg {

// What statistics say about the values of one column in some set of rows. The default allows every value.
struct Range {
  bool may_be_null = true;
  bool may_be_nan = true;
  bool may_have_value = true;  // A value that is neither null nor NaN.
  Literal lower;               // An inclusive bound; null if unknown, as is `upper`.
  Literal upper;
  std::function<bool(const Literal&)> may_hold;  // If set, it can rule out single values within the bounds.

  static Range Of(const Literal& value);
  static Range Of(const Type& type, const ColumnMetrics& metrics);
  static Range Of(const Type& type, const PartitionSummary& summary);
  static Range Of(const Field& field, const DataFile& file);

  // Whether the two ranges may have a value in common. Two nulls, or two NaNs, count as equal.
  bool MayOverlap(const Range& other) const;
};

// Returns false only if no row can satisfy `predicate`, given the range of each column.
bool MayMatch(const Predicate& predicate, const std::function<Range(int field_id)>& range_of);

// Projects `predicate` onto the fields of `spec`. The result holds for the partition of every row that satisfies
// `predicate`.
Predicate OnPartitions(const Predicate& predicate, const PartitionSpec& spec, const Type& row);

}  // namespace meltrun::iceberg
