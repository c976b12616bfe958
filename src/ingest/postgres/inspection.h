#pragma once

#include <span>

#include "ingest/postgres/database.h"

// Reads the source's catalog. It locks none of the user's tables, so their DDL does not hold it up.
namespace meltrun::ingest::postgres {

struct Listed {
  Oid oid;
  std::string schema;
  std::string name;
  bool is_unlogged = false;
  bool is_internal = false;     // An extension's, or one of an Iceberg catalog.
  std::vector<Oid> partitions;  // At every level.
};

inline Listed ListingOf(const Shape& shape) { return {shape.oid, shape.schema, shape.name}; }

// Partitions have no entries of their own.
std::vector<Listed> ListTables(Database& database);

struct Inspected {
  Shape shape;
  std::string publication;  // The one that it is in.
  bool is_filtered;         // Whether that has only some of its rows or columns.
  bool is_readable;
  bool is_owned;
  bool hides_rows;
  bool has_virtual_columns;
  bool has_unlogged_partitions;       // Or foreign ones.
  bool is_locked;                     // So that publishing it would have to wait.
  bool has_had_changes;               // Updates or deletes, by the server's statistics.
  std::vector<std::string> left_out;  // Generated columns that the stream lacks.
  bool has_children;                  // Tables that inherit from it, and are not partitions.
  bool is_distributed;                // By Citus, which keeps its rows in other tables.
  std::string unlogged_storage;       // Its access method, if that is not known to write rows to the log.
};

std::vector<Inspected> Inspect(Database& database, std::span<const Oid> tables,
                               const std::vector<std::string>& publications, bool has_generated_columns);

}  // namespace meltrun::ingest::postgres
