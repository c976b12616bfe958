#pragma once

#include "table/table.h"

namespace duckdb {
class ClientContext;
class SQLStatement;
}  // namespace duckdb

namespace meltrun::sql {

// Runs a CREATE VIEW or DROP VIEW on the environment's catalog, at once and whatever becomes of an open transaction.
// Returns false, and does nothing, for any other statement and for a temporary view. A new view's text is taken from
// `statement.query`, and stored as `dialect`. Its tables without a namespace are in `default_space`, or else in the
// one that USE has chosen, or else in its own.
//
// It binds the view's query, so it must be called within TableReader::Bind. A query that does not bind throws DuckDB's
// own exception. An Error is kNotFound for a missing view, kUsage for a statement that cannot be carried out, and
// kOvertaken if the name is taken.
bool RunViewStatement(duckdb::ClientContext& context, const duckdb::SQLStatement& statement,
                      const table::Environment& environment, std::string_view dialect,
                      const std::optional<std::string>& default_space = std::nullopt);

}  // namespace meltrun::sql
