#pragma once

#include "optimize/erase/search.h"

namespace meltrun::optimize {

// The files in a table's folders that it does not refer to, and that show something of erased rows.
struct ErasedOrphans {
  std::vector<std::string> files;
  std::vector<std::string> unreadable;  // Orphans whose contents could not be checked.
};

// A data file counts if it has a row among the table's ErasedRows, or one that meets the condition. A manifest counts
// if it lists such a file, or one that is gone. The result may include files that a writer is about to commit.
ErasedOrphans FindErasedOrphans(table::Table& table, const RowCondition& condition);

}  // namespace meltrun::optimize
