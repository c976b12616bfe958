#pragma once

#include "connectors/postgres/database.h"
#include "connectors/postgres/values.h"

namespace meltrun::ingest::postgres {

// Reads all rows of a table with a binary COPY. The session is busy until the last row has been read.
class TableCopy {
 public:
  // Begins the COPY. `row` has the columns to read and their Iceberg types. `with_children` adds the rows of the tables
  // that inherit from this one.
  TableCopy(Database& database, const TableDefinition& definition, iceberg::Type row, ColumnStates& states,
            bool with_children = false);

  // Returns the next batch of rows, or null after the last. Throws UnfitValue for a value that `row` cannot hold.
  BatchPtr Next();

 private:
  void ReadRow(std::string_view message);

  Database& database_;
  const std::string place_;  // The table's name, for error messages.
  RowWriter rows_;
  std::vector<Oid> binary_types_;  // Each column's type, or 0 if the column is sent as text.
  bool has_header_ = false;        // Whether the header of the COPY data has been read.
};

}  // namespace meltrun::ingest::postgres
