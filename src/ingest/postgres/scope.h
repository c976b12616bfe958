#pragma once

#include <set>

#include "ingest/postgres/inspection.h"
#include "ingest/route.h"

namespace meltrun::ingest::postgres {

// A table of the source, and the rows of one that mirrors it.
struct Pairing {
  size_t route;
  Shape shape;
  iceberg::Type row;
  std::set<std::string> scaled_columns;  // Those whose scale follows their values.
  bool omits_children = false;           // Whether the route asks for it without the tables that inherit from it.
};

// What one route takes of a database.
struct Scope {
  TableTemplate table;
  // As in a shell: "sales.*". One without a dot is for a table of any schema. With none, all. "ONLY " before one means
  // what it does in SQL.
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  std::vector<std::string> columns;  // Beside the key. With none, all.
  iceberg::Type declared = iceberg::Type::Struct({});

  bool Takes(const Listed& listed) const;
  // Whether `include` has it without a wildcard.
  bool Names(const Listed& listed) const;
  // The text of --include that takes `pattern` too.
  std::string IncludeWith(const std::string& pattern) const;
  catalog::TableName TargetOf(const Listed& listed) const { return table.For("", listed.schema, listed.name); }
  // `route` is this scope's number.
  Pairing Pair(size_t route, const Shape& shape) const;
};

// An error if a pattern without wildcards matches none of the database's tables.
std::optional<Error> UnknownTableIn(const Scope& scope, const std::vector<Listed>& listed, const std::string& database);

// Whether some route keeps the table, or some of its columns, out of the warehouse by the table's name.
bool IsRestricted(const std::vector<Scope>& scopes, const Listed& listed);
// An error if the pairing would store columns that the routes kept out while its table had the name `earlier`.
// An excluded table may take the place of one that is mirrored with the same columns, `had`, as a staging table does.
std::optional<Error> LeakByRenaming(const std::vector<Scope>& scopes, const Pairing& pairing, const Listed& earlier,
                                    const iceberg::Type& had);

}  // namespace meltrun::ingest::postgres
