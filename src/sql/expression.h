#pragma once

#include <memory>

#include "base/arrow.h"
#include "iceberg/type.h"

namespace meltrun::sql {

// A deterministic scalar expression in DuckDB's SQL, which is evaluated for a batch of rows at a time. Times are in
// UTC. One thread may use it at a time.
class Expression {
 public:
  // Finds a column by its name, which has dots for members of structs. It returns nothing for a column that is to be
  // read as a null of any type, and throws if there is no such column. For a member of a variant it returns the
  // variant.
  using FindColumn = std::function<std::optional<iceberg::FieldPath>(const std::string& name)>;

  // The names of the columns that `text` reads. Throws a usage error unless it is one expression.
  static std::vector<std::string> ColumnsIn(const std::string& text);

  // Throws a usage error if the expression does not suit its columns, or could give two results for one row.
  Expression(const std::string& text, const FindColumn& find);
  ~Expression();

  // The type of the result. It is Iceberg's unknown type if the result is always null.
  const iceberg::Type& type() const { return type_; }
  // Throws if the expression fails for some row.
  ArrayPtr Evaluate(const arrow::RecordBatch& rows) const;

 private:
  class Program;

  std::vector<std::vector<int>> input_paths_;  // FieldPath::indexes of each column that it reads.
  std::unique_ptr<Program> program_;
  iceberg::Type type_;
};

}  // namespace meltrun::sql
