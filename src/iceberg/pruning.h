#pragma once

#include <functional>

#include "iceberg/manifest.h"
#include "iceberg/predicate.h"

// Deciding from statistics that no row can match. What is unknown proves nothing.
namespace meltrun::iceberg {

// The values that a column may have within some rows.
struct Range {
  bool may_be_null = true;
  bool may_be_nan = true;
  bool may_have_value = true;  // One that is neither null nor NaN.
  Literal lower;               // Null if unknown.
  Literal upper;
  std::function<bool(const Literal&)> may_hold;  // Null, or it may rule out a value within the bounds.

  static Range Of(const Literal& value);
  static Range Of(const Type& type, const ColumnMetrics& metrics);
  static Range Of(const Type& type, const PartitionSummary& summary);
  static Range Of(const Field& field, const DataFile& file);

  bool MayOverlap(const Range& other) const;
};

bool MayMatch(const Predicate& predicate, const std::function<Range(int field_id)>& range_of);

// A predicate on partition field ids that holds for the partition of every row that satisfies `predicate`.
Predicate OnPartitions(const Predicate& predicate, const PartitionSpec& spec, const Type& row);

}  // namespace meltrun::iceberg
