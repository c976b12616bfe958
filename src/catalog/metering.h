#pragma once

#include "base/meter.h"
#include "catalog/catalog.h"

namespace meltrun::catalog {

// The meter for a commit to that table. All pipelines share their own table, so its commits count for no one table.
inline MeterPtr MeterFor(const TableName& table) {
  return table == PipelinesTableName() ? CurrentMeter() : MeterOfTable(table.ToString());
}

}  // namespace meltrun::catalog
