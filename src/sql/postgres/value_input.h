#pragma once

#include "sql/postgres/types.h"

// Reads values as PostgreSQL's clients write them, where DuckDB's own casts would not. Each function throws an SqlError
// for a malformed value.
namespace meltrun::sql::postgres {

// A parameter's value in the binary format of its type.
duckdb::Value ParseBinaryValue(Oid type, std::string_view bytes);

// The elements of an array like {1,NULL,"a b"}.
std::vector<std::optional<std::string>> ParseArray(std::string_view text);
// The bytes of a bytea like \x00ff or a\000.
std::string ParseBytea(std::string_view text);
// A decimal with the digits of `text`, or a double if no decimal holds them.
duckdb::Value ParseNumeric(std::string_view text);

}  // namespace meltrun::sql::postgres
