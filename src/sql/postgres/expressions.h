#pragma once

#include <duckdb/parser/expression/list.hpp>

#include "sql/query_walker.h"

// Builds and takes apart parsed expressions.
namespace meltrun::sql::postgres {

using Expressions = duckdb::vector<ExpressionPtr>;

// Replaces the calls of one of PostgreSQL's functions or operators.
struct Macro {
  static constexpr int kAny = -1;

  std::string_view name;
  int argument_count;
  const char* body;  // An expression in DuckDB's dialect, with $1, $2 and so on for the arguments.
};

// Parses `body` as that of a Macro, and puts copies of the arguments in.
ExpressionPtr Expand(const std::string& body, const Expressions& arguments);
ExpressionPtr Expand(const std::string& body, ExpressionPtr argument);

ExpressionPtr Constant(duckdb::Value value);
// Returns nothing unless the expression is a string literal.
std::optional<std::string> LiteralText(const duckdb::ParsedExpression& expression);

// The type of a cast as it is written.
struct WrittenType {
  static WrittenType Of(const duckdb::CastExpression& cast);

  std::string name;  // In lower case, and PostgreSQL's own where SQL has another: "int4" for INTEGER.
  std::vector<int64_t> modifiers;
  bool is_array = false;
};

}  // namespace meltrun::sql::postgres
