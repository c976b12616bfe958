#pragma once

#include <map>

#include "iceberg/data_file.h"
#include "iceberg/metadata.h"

namespace meltrun::iceberg {

// Which metrics a manifest records for a column, as set by the table's `write.metadata.metrics.*` properties.
struct MetricsMode {
  bool counts = true;
  size_t bound_length = SIZE_MAX;  // Bounds are truncated to this many code points or bytes; 0 omits them.

  // Parses none, counts, truncate(N) or full. `property` is the name to show in an error.
  static MetricsMode Parse(const std::string& property, std::string_view value);
  // Returns `metrics` reduced to what this mode records.
  ColumnMetrics Apply(const Type& type, ColumnMetrics metrics) const;
};

// Returns the mode of each primitive field of the current schema outside lists and maps, by field id. The columns that
// a file is sorted by, `sorted_ids`, get long bounds unless they have a mode of their own. Otherwise strings with a
// common prefix would give every file the same bounds.
std::map<int, MetricsMode> MetricsModes(const TableMetadata& table, const std::vector<int>& sorted_ids = {});

int64_t CountNans(const arrow::Array& column);

// Computes the counts and bounds of a primitive column.
ColumnMetrics Measure(const Type& type, const arrow::Array& column);

// Returns the metrics of the union of two sets of rows.
ColumnMetrics Merge(const Type& type, const ColumnMetrics& a, const ColumnMetrics& b);

}  // namespace meltrun::iceberg
