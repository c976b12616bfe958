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
  // An expression in DuckDB's dialect, with $1, $2 and so on for the arguments. In f(all_), f gets all the arguments.
  const char* body;
};

// Parses the body of a Macro.
ExpressionPtr ParseBody(const std::string& body);
// Parses the body of a Macro, and puts copies of the arguments in. Throws an SqlError if the result is too large.
ExpressionPtr Expand(const std::string& body, const Expressions& arguments);
ExpressionPtr Expand(const std::string& body, ExpressionPtr argument);
ExpressionPtr Expand(const std::string& body, ExpressionPtr first, ExpressionPtr second);

// Makes `expression` the only argument of a call of `function`.
void WrapIn(const std::string& function, ExpressionPtr& expression);

ExpressionPtr Constant(duckdb::Value value);
// Returns nothing unless the expression is a string literal.
std::optional<std::string> LiteralText(const duckdb::ParsedExpression& expression);
// Returns nothing unless the expression is an integer in the statement's text. A parameter's value is not.
std::optional<int64_t> LiteralInteger(const duckdb::ParsedExpression& expression);

// The type of a cast as it is written.
struct WrittenType {
  static WrittenType Of(const duckdb::CastExpression& cast);

  std::string name;  // In lower case, and PostgreSQL's own where SQL has another: "int4" for INTEGER.
  std::vector<int64_t> modifiers;
  bool is_array = false;
};

}  // namespace meltrun::sql::postgres
