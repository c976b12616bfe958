#pragma once

#include "connectors/postgres/database.h"
#include "connectors/postgres/values.h"

namespace meltrun::ingest::postgres {

// Which rows of a table to read.
struct CopiedRows {
  std::string condition = "true";  // In SQL, where the table is called `source`.
  bool with_children = false;      // Whether to add the rows of the tables that inherit from this one.
};

// Reads rows of a table with a binary COPY. The session is busy until the last row has been read.
class CopyReader {
 public:
  // Begins the COPY. `row` has the columns to read and their Iceberg types.
  CopyReader(Database& database, const TableDefinition& definition, iceberg::Type row, ColumnStates& states,
             const CopiedRows& rows);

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
