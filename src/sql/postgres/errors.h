#pragma once

#include <duckdb.hpp>

#include "pgwire/sql_error.h"

namespace meltrun::sql::postgres {

// DuckDB's error with the SQLSTATE that PostgreSQL would give.
pgwire::SqlError SqlErrorOf(const duckdb::ErrorData& error);

// The error for something that PostgreSQL has and this port lacks.
pgwire::SqlError NotSupported(const std::string& what);

// Throws `error` as an exception that keeps its code and its hint on the way through DuckDB.
[[noreturn]] void ThrowThroughDuckDb(const pgwire::SqlError& error);

// Runs `work`, which DuckDB has called, and passes its errors to ThrowThroughDuckDb.
template <class Work>
auto WithSqlState(Work work) {
  try {
    return work();
  } catch (const Error& error) {
    ThrowThroughDuckDb(pgwire::SqlError::From(error));
  }
}

}  // namespace meltrun::sql::postgres
