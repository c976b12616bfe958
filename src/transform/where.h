#pragma once

#include "iceberg/predicate.h"
#include "sql/expression.h"
#include "transform/row_filter.h"

namespace meltrun::ingest {

// The stage of --where: keeps the rows for which a condition is true. One that only compares columns with
// constants is evaluated without DuckDB.
class WhereFilter final : public RowFilter {
 public:
  // Throws a usage error if the condition does not suit the columns.
  WhereFilter(const std::string& condition, const RowSchema& input);

  // The columns that a condition names, with dots for members of structs. Throws a usage error if it cannot be parsed.
  static std::vector<std::string> ColumnsIn(const std::string& condition);

  // Whether iceberg::ParsePredicate takes the condition.
  bool is_simple() const { return expression_ == nullptr; }
  void Choose(const arrow::RecordBatch& rows, std::span<const uint64_t>, std::span<uint8_t> kept) const override;

 private:
  iceberg::Predicate ParseSimple(const std::string& condition, const RowSchema& input) const;

  iceberg::Type row_;  // With field ids, which the predicate refers to.
  iceberg::Predicate predicate_;
  std::unique_ptr<const sql::Expression> expression_;  // Null if the predicate can say the condition.
};

}  // namespace meltrun::ingest
