#pragma once

#include "sql/engine.h"

namespace meltrun::service {

// The first rows of a result as the console shows them: "columns", "rows" and "is_truncated". The values are text,
// since a page's numbers cannot hold a long.
Json ConsoleTable(const sql::ResultSet& result, int64_t rows_max);

}  // namespace meltrun::service
