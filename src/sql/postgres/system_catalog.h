#pragma once

#include <span>

#include "sql/postgres/expressions.h"

// As much of pg_catalog and information_schema as real clients use to browse schemas, tables, views, columns and keys.
// system_catalog.cc defines it in SQL, over the facts that system_functions.cc gives.
namespace meltrun::sql::postgres {

// The query that gives the rows of a system table, or nothing if there is no such table. Those of pg_catalog have no
// `space`. A function that returns rows has "()" after its name.
std::optional<std::string> SystemRelation(const std::string& space, const std::string& name);
// The system functions that are defined in SQL.
std::span<const Macro> SystemMacros();
// Columns of the type regproc are text here, so a comparison of one with a function's OID becomes one with its name.
void RewriteSystemComparison(duckdb::ComparisonExpression& comparison);

void RegisterSystemFunctions(duckdb::DatabaseInstance& database);

}  // namespace meltrun::sql::postgres
