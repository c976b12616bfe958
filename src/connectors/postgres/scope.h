#pragma once

#include <set>

#include "connectors/postgres/inspection.h"
#include "pipeline/route.h"

namespace meltrun::ingest::postgres {

// A table of the source, with the columns of the Iceberg table that mirrors it.
struct TableMapping {
  size_t route;  // The number of the route that takes the table.
  TableDefinition definition;
  iceberg::Type row;                          // The source's columns that the mirror stores, before any transform.
  std::set<std::string> scaled_columns;       // The decimal columns whose scale follows their values.
  bool omits_children = false;                // Whether the route asks for it without the tables that inherit from it.
  std::vector<std::string> metadata_columns;  // See TransformOptions::FeedMetadataColumns.
  bool hides_key = false;                     // Whether the mirror has hashes in place of the key's values.

  // The rows that are read from the source: the mirror's columns, and any others that the route's transforms need.
  RowSchema InputFor(const TransformOptions& transforms) const;
  // The mirror's columns. Throws if the transforms do not suit the table.
  iceberg::Type OutputFor(const TransformOptions& transforms) const {
    return TransformChain(transforms, InputFor(transforms)).output().row;
  }
};

// Which tables and columns of a database one route takes.
struct Scope {
  TableTemplate table;
  // Shell patterns like "sales.*". One without a dot is for a table of any schema. An empty `include` means all tables.
  // "ONLY " before a pattern means what it does in SQL.
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  TransformOptions transforms;
  iceberg::Type declared = iceberg::Type::Struct({});  // The types that --schema gives to some columns.

  bool Takes(const ListedTable& listed) const;
  // Whether `include` names the table without a wildcard.
  bool Names(const ListedTable& listed) const;
  // The value of --include that would take `pattern` too.
  std::string IncludeWith(const std::string& pattern) const;
  // The name of the table's mirror.
  catalog::TableName TargetOf(const ListedTable& listed) const { return table.For("", listed.schema, listed.name); }
  // Chooses the columns and types of a table's mirror. `route` is the number of this scope's route.
  TableMapping Map(size_t route, const TableDefinition& definition) const;
};

// An error if a pattern without wildcards matches none of the database's tables.
std::optional<Error> UnknownTableIn(const Scope& scope, const std::vector<ListedTable>& listed,
                                    const std::string& database);

// Whether some route keeps the table, or some of its columns, out of the warehouse by the table's name.
bool IsRestricted(const std::vector<Scope>& scopes, const ListedTable& listed);
// An error if the mapping would store columns that the routes kept out while its table had the name `earlier`.
// An excluded table may take the place of one that is mirrored with the same columns, `had`, as a staging table does.
std::optional<Error> LeakByRenaming(const std::vector<Scope>& scopes, const TableMapping& mapping,
                                    const ListedTable& earlier, const iceberg::Type& had);

}  // namespace meltrun::ingest::postgres
