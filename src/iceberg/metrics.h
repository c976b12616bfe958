#pragma once

#include <map>

#include "iceberg/data_file.h"
#include "iceberg/metadata.h"

namespace meltrun::iceberg {

// How much a manifest records about a column, by the table's `write.metadata.metrics.*` properties.
struct MetricsMode {
  bool counts = true;
  size_t bound_length = SIZE_MAX;  // In code points or bytes. With 0 there are no bounds.

  static MetricsMode Parse(const std::string& property, std::string_view value);
  ColumnMetrics Apply(const Type& type, ColumnMetrics metrics) const;
};

// For each primitive field of the current schema outside lists and maps. In a sorted file, a sorted column gets long
// bounds unless it has a mode of its own, or strings with a common prefix would give every file the same.
std::map<int, MetricsMode> MetricsModes(const TableMetadata& table, const std::vector<int>& sorted_ids = {});

int64_t CountNans(const arrow::Array& column);

// Of a primitive column.
ColumnMetrics Measure(const Type& type, const arrow::Array& column);

// The metrics of two sets of rows together.
ColumnMetrics Merge(const Type& type, const ColumnMetrics& a, const ColumnMetrics& b);

}  // namespace meltrun::iceberg
