#pragma once

#include <duckdb.hpp>
#include <span>

#include "pgwire/backend.h"

// DuckDB as PostgreSQL's clients expect it: its dialect, its types and its system catalog.
namespace meltrun::sql::postgres {

using pgwire::Oid;

// One of PostgreSQL's built-in types, with the DuckDB type that holds its values.
struct BuiltinType {
  Oid oid;
  Oid array_oid;
  const char* name;      // As in pg_type, like "int4".
  const char* sql_name;  // As format_type() gives it, like "integer".
  int16_t length;        // The size of a value, or -1 if it varies.
  char category;         // As in pg_type.
  duckdb::LogicalTypeId held_as;
};

inline constexpr Oid kJsonOid = 114;
inline constexpr Oid kUnknownOid = 705;
inline constexpr Oid kNumericOid = 1700;
inline constexpr Oid kJsonbOid = 3802;

std::span<const BuiltinType> BuiltinTypes();
// These return null if there is no such type.
const BuiltinType* FindType(Oid oid);
const BuiltinType* FindElementType(Oid array_oid);
// The OID of a name like "int4", "integer" or "text[]".
std::optional<Oid> FindTypeNamed(std::string_view name);

// The column that a client gets for values of `type`. A list of plain values is an array. Other nested values and
// variants are JSON, and what PostgreSQL has no type for is text.
pgwire::Column ColumnOf(std::string name, const duckdb::LogicalType& type);

// As PostgreSQL's format_type(), like "numeric(10,2)[]".
std::string FormatType(Oid oid, int32_t modifier);
// The precision and the scale in a numeric column's modifier.
inline int PrecisionIn(int32_t modifier) { return (modifier - 4) / 65'536; }
inline int ScaleIn(int32_t modifier) { return (modifier - 4) % 65'536; }

}  // namespace meltrun::sql::postgres
