#pragma once

#include <span>

#include "connectors/postgres/database.h"

// Reads table metadata from the source's system catalogs. The queries lock none of the user's tables, so DDL on those
// does not block them.
namespace meltrun::ingest::postgres {

// A table's name, with the few facts that are needed to decide whether to mirror it.
struct ListedTable {
  Oid oid;
  std::string schema;
  std::string name;
  bool is_unlogged = false;
  bool is_internal = false;     // Whether it belongs to an extension or to an Iceberg SQL catalog.
  std::vector<Oid> partitions;  // Its partitions at every level.
};

inline ListedTable ListingOf(const TableDefinition& table) { return {table.oid, table.schema, table.name}; }

// Lists the user's tables, except for temporary ones. Partitions are listed only within their root table.
std::vector<ListedTable> ListTables(Database& database);

// A table's definition, with the facts that decide whether it can be mirrored.
struct InspectedTable {
  TableDefinition definition;
  std::string publication;  // Which of the given publications contains the table. Empty if none does.
  bool is_filtered;         // Whether that publication has only some of its rows or columns.
  bool is_readable;         // Whether the session's user may select from it.
  bool is_owned;            // Whether the user has its owner's privileges, which publishing it requires.
  bool hides_rows;          // Whether row-level security applies to the user.
  bool has_virtual_columns;
  bool has_unlogged_partitions;       // Whether any partition is unlogged or foreign.
  bool is_locked;                     // Whether adding it to a publication would wait for a lock.
  bool has_had_changes;               // Whether it may have had updates or deletes, by the server's statistics.
  std::vector<std::string> left_out;  // The generated columns that the replication stream lacks.
  bool has_children;                  // Whether tables other than partitions inherit from it.
  bool is_distributed;                // Whether Citus distributes it, and so keeps its rows in other tables.
  std::string unlogged_storage;       // Its access method, if that is not known to write rows to the WAL.
  bool has_full_identity;
  Json publication_options;  // The row of pg_publication that contains the table, or null.
};

// Inspects those of `tables` that still exist. `has_generated_columns` says whether `publications` send stored
// generated columns.
std::vector<InspectedTable> Inspect(Database& database, std::span<const Oid> tables,
                                    const std::vector<std::string>& publications, bool has_generated_columns);

}  // namespace meltrun::ingest::postgres
