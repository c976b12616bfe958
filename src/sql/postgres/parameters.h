#pragma once

#include <set>

#include "sql/postgres/expressions.h"
#include "sql/postgres/types.h"

namespace meltrun::sql::postgres {

// The literal that takes the place of a parameter. Throws an SqlError for a malformed binary value.
ExpressionPtr LiteralOf(const pgwire::Parameter& parameter);

// What takes the place of the `index`-th parameter while a statement is only described: a value of its type, or if the
// type is 0, a parameter whose type DuckDB infers. A parameter of text becomes `text`.
ExpressionPtr PlaceholderFor(size_t index, Oid type, const duckdb::Value& text);

// Infers the types of a statement's parameters where DuckDB does not: a parameter that is compared with a value
// has the type of that.
class ParameterInference {
 public:
  static void RegisterFunction(duckdb::DatabaseInstance& database);

  // `types` has a type for each parameter, or 0 where it is to be inferred. It is filled in while `context` binds the
  // statement, and must outlive this object.
  ParameterInference(duckdb::ClientContext& context, std::vector<Oid>& types);
  ParameterInference(const ParameterInference&) = delete;
  ~ParameterInference();

  // The statement's text and then its parsed query have to pass through these two, in order.
  std::string PrepareText(std::string_view sql);
  static void PrepareQuery(duckdb::QueryNode& query);

  // Gives a parameter the type that has been inferred for its place.
  void Note(size_t index, const duckdb::LogicalType& type);
  // The same for the inference that `context` is making, if any.
  static void NoteIn(duckdb::ClientContext& context, size_t index, const duckdb::LogicalType& type);

 private:
  duckdb::RegisteredStateManager& states_;
  std::vector<Oid>& types_;
  std::set<size_t> arrays_;  // The parameters that are in ANY or ALL.
};

}  // namespace meltrun::sql::postgres
