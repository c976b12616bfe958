#pragma once

#include "ingest/postgres/database.h"
#include "ingest/postgres/values.h"
#include "table/verify.h"

namespace meltrun::ingest::postgres {

// The table in PostgreSQL that an Iceberg table is meant to equal.
class Original {
 public:
  // `name` is "schema.table" or "table". If it is empty, it is the one that `table` was copied from or is named like.
  Original(const std::string& url, const table::Table& table, const std::string& name);

  const Shape& shape() const { return shape_; }
  // Those of the Iceberg table that it has too.
  const iceberg::Type& columns() const { return columns_; }
  // Those that only one of them has, in words. Columns that a pipeline leaves out on purpose do not count.
  const std::vector<std::string>& odd_columns() const { return odd_columns_; }

  // From now on, `rows` are as they are at this moment.
  Moment Freeze();
  // It throws an UnfitValue at a value that the table's column cannot hold. The session is then of no more use.
  table::RowSupply rows();
  // Whether a process is reading the slot that feeds the table.
  bool IsFollowedBy(const table::Table& table);

 private:
  Database database_;
  Shape shape_;
  iceberg::Type columns_ = iceberg::Type::Struct({});
  std::vector<std::string> odd_columns_;
  ColumnStates states_;
  bool with_children_ = true;
};

// Whether the table has been mirrored, but not up to `moment`.
bool IsBehind(const table::Table& table, const Moment& moment);

}  // namespace meltrun::ingest::postgres
