#pragma once

#include <duckdb.hpp>

#include "iceberg/time_travel.h"

// The table function changes(TABLE, FROM[, TO]): the net inserts, updates and deletes between two snapshots.
//
// A call becomes a query over two scans, of the rows that only FROM has and of those that only TO has. Each asks for
// its rows with a struct as the version of its AT clause.
namespace meltrun::sql {

void RegisterChangesFunction(duckdb::DatabaseInstance& database);

// What one of those scans reads: the rows of `view` that the snapshot `without` lacks.
struct ChangedRowsView {
  iceberg::TableView view;
  const iceberg::Snapshot* without;
  std::shared_ptr<const iceberg::Schema> schema;  // Owns that of `view`.

  static ChangedRowsView At(const iceberg::TableMetadata& table, const duckdb::Value& version);
};

}  // namespace meltrun::sql
