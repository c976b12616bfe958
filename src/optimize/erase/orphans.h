#pragma once

#include "optimize/erase/search.h"

namespace meltrun::optimize {

// The files in a table's folders that it does not refer to, and that show something of erased rows.
struct ErasedOrphans {
  std::vector<std::string> files;
  std::vector<std::string> unreadable;  // Orphans whose contents could not be checked.
};

// A data file counts if it has a row among the table's ErasedRows. One from before `before_ms` also counts if it has a
// row that meets the condition, as no writer will still commit it then. A manifest counts if it lists such a file, or
// one that is gone.
ErasedOrphans FindErasedOrphans(table::Table& table, const RowCondition& condition, int64_t before_ms);

}  // namespace meltrun::optimize
