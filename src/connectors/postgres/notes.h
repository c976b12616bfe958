#pragma once

#include <set>

#include "connectors/postgres/position.h"
#include "connectors/postgres/table_definition.h"
#include "iceberg/metadata.h"

namespace meltrun::ingest::postgres {

// For each source table that a route leaves out by name, in whole or in part, the schema and the name that it had then.
// They keep a renamed table from being mirrored by mistake.
using RestrictedTables = std::map<Oid, std::pair<std::string, std::string>>;

// What a mirror stores about itself, in the same table property as the TableDefinition of its source.
struct MirrorNotes {
  std::set<std::string> numbers_as_text;  // `numeric` columns that stay strings until a resnapshot.
  std::map<std::string, int> key_ends;    // ColumnState::ends, for the key's columns that have any.
  bool omits_children = false;            // See TableMapping.
  RestrictedTables restricted;            // For the whole pipeline. Only a few of its tables store them.
  std::string filter;                     // See FilterHashOf.
  Properties rules;                       // See RulesOf.
  Json source_row;  // TableMapping::row, if transforms give the mirror other columns. Otherwise null.
  // By here, the source had the stored columns. The table's position may be earlier, if it has only gained some since.
  Lsn columns_from = INT64_MAX;
  // No session that has decoded earlier transactions may be trusted with the table. See LosesNewlyPublishedTables.
  Lsn trusted_from = 0;

  // Reads them from a table's properties. Nothing if the table is no mirror, or a release without notes wrote it last.
  static std::optional<MirrorNotes> In(const Properties& properties);
  // Adds them to the property that TableDefinition::Store has written.
  void Store(Properties& properties) const;
};

// TableMapping::row as it was for a mirror that has these properties, and rows of type `stored`.
iceberg::Type SourceRowOf(const Properties& properties, const iceberg::Type& stored);
inline iceberg::Type SourceRowOf(const iceberg::TableMetadata& table) {
  return SourceRowOf(table.properties, table.schema().row);
}

}  // namespace meltrun::ingest::postgres
