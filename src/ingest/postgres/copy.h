#pragma once

#include "ingest/postgres/database.h"
#include "ingest/postgres/values.h"

namespace meltrun::ingest::postgres {

// A table's rows, by binary COPY. The session is busy until the last has been read.
class Copy {
 public:
  // `row` has some of the table's columns. `with_children` adds the rows of the tables that inherit from it.
  Copy(Database& database, const Shape& shape, iceberg::Type row, ColumnStates& states, bool with_children = false);

  // Null after the last.
  BatchPtr Next();

 private:
  void ReadRow(std::string_view message);

  Database& database_;
  const std::string place_;
  RowWriter rows_;
  std::vector<Oid> binary_types_;  // 0 for a column that comes as text.
  bool has_header_ = false;
};

}  // namespace meltrun::ingest::postgres
