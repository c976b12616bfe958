#pragma once

#include <duckdb.hpp>

#include "base/json.h"

namespace meltrun::sql {

// Is called with a table function's arguments as a statement is bound. It returns the function that gives the rows when
// the statement runs: an array with an object for each.
using BindRows = std::function<std::function<Json()>(duckdb::ClientContext&, const duckdb::vector<duckdb::Value>&)>;

// Registers a table function with few rows. `columns` names the members of each row's object.
void RegisterJsonRows(duckdb::DatabaseInstance& database, const char* name,
                      const duckdb::vector<duckdb::LogicalType>& parameters,
                      duckdb::child_list_t<duckdb::LogicalType> columns, BindRows bind);

}  // namespace meltrun::sql
