#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "table/write/renames.h"

namespace meltrun::ingest::postgres {

using Oid = uint32_t;  // PostgreSQL's object identifier.

// The Iceberg table property in which a mirror stores its TableDefinition.
inline constexpr const char* kDefinitionProperty = "meltrun.postgres";

// The OIDs of the PostgreSQL types that meltrun treats specially.
enum BuiltInType : Oid {
  kBool = 16,
  kBytea = 17,
  kInt8 = 20,
  kInt2 = 21,
  kInt4 = 23,
  kText = 25,
  kOid = 26,
  kFloat4 = 700,
  kFloat8 = 701,
  kBpchar = 1042,
  kVarchar = 1043,
  kPgDate = 1082,
  kPgTime = 1083,
  kPgTimestamp = 1114,
  kPgTimestampTz = 1184,
  kNumeric = 1700,
  kPgUuid = 2950,
};

// A source table as the server's system catalogs describe it. The replication stream carries no DDL, so comparing two
// definitions is the only way to learn that DDL has changed rows.
//
// A "stamp" is the version of a catalog row, so it also reveals DDL that was undone. A stamp that a stored definition
// lacks is 0 or empty, and is not compared.
struct TableDefinition {
  struct Column {
    int number = 0;  // pg_attribute.attnum
    std::string name;
    Oid type = 0;        // The base type, within any domains and array.
    int modifier = -1;   // The type modifier, such as the precision and scale of a numeric. -1 if there is none.
    int dimensions = 0;  // 0 unless the column is an array.
    std::vector<std::string> parts;         // The labels of an enum, or the attributes of a composite type.
    int64_t stamp = 0;                      // The transaction that last altered it.
    bool fills_old_rows = false;            // Whether it was added with a default, which existing rows then have.
    std::vector<std::string> label_stamps;  // One for each label, if the type is an enum.
    int64_t inner_stamp = 0;  // A hash of the composite types and enums that are nested in the type, or 0.

    // Whether the column's enum type has this label.
    bool HasLabel(std::string_view label) const;
    bool operator==(const Column&) const = default;
  };
  // A leaf partition of the table.
  struct Partition {
    Oid oid = 0;
    Oid file = 0;
    int64_t stamp = 0;          // The transaction that attached it.
    bool was_attached = false;  // Otherwise it was created as a partition, and so empty.

    bool operator==(const Partition&) const = default;
  };

  // Where a publication's row is in pg_publication. Each ALTER PUBLICATION writes a new row in the page's next slot, so
  // this tells one such statement from several, of which one may have undone another.
  struct PublicationRow {
    Oid listing = 0;         // The catalog row that puts the table in the publication.
    int slot = 0;            // 0 if unknown.
    std::vector<int> slots;  // Those of all publications, in order.
    std::string upkeep;      // Changes if pg_publication is vacuumed or rewritten, which frees slots.
    bool was_vacuumed = false;

    // Other publications are no part of the table's definition.
    bool operator==(const PublicationRow&) const { return true; }
  };

  std::string database;
  std::string schema;
  std::string name;
  Oid oid = 0;
  Oid file = 0;  // The relfilenode, which changes with each rewrite. 0 if the table is partitioned.
  std::vector<Partition> partitions;
  int column_count = 0;          // Includes dropped columns.
  std::vector<Column> columns;   // The columns that the replication stream has.
  std::vector<std::string> key;  // The columns of the replica identity index or the primary key.
  Oid key_stamp = 0;             // The OID of the key's constraint, or else of its index.
  bool sends_changes = false;    // Whether its updates and deletes can be published.
  // Changes if the table leaves its publication and returns, or if the publication is altered. 0 while the table is in
  // no publication.
  int64_t membership = 0;
  PublicationRow publication_row;
  // Changes when the table moves to another schema. 0 unless it is published by FOR TABLES IN SCHEMA or FOR ALL TABLES.
  int64_t schema_stamp = 0;
  // When the server's statistics were last reset. Only they reveal updates and deletes in a table that cannot publish
  // any, so this is empty if `sends_changes`.
  std::string statistics_stamp;

  // The value that a column has in the rows from before it was added, as text, by the column's number. It is not
  // stored, since the column may not be selected.
  std::map<int, std::string> values_of_old_rows;

  // These read and write kDefinitionProperty. In returns nothing for a table that is not a mirror.
  static std::optional<TableDefinition> In(const Properties& properties);
  void Store(Properties& properties) const;
  static TableDefinition FromJson(const Json& json);

  std::string ToString() const { return schema + "." + name; }
  // The qualified name, quoted for SQL.
  std::string Quoted() const;
  // The table as written in a FROM clause, so that partitions are included and other inheriting tables are not.
  std::string Source() const { return (file == 0 ? "" : "ONLY ") + Quoted(); }
  // Returns null if there is no such column.
  const Column* ColumnNamed(std::string_view wanted) const;
  const Column* ColumnNumbered(int number) const;
  bool operator==(const TableDefinition&) const = default;
};

// These quote identifiers for SQL.
std::string QuotedName(std::string_view name);
std::string QuotedTable(std::string_view schema, std::string_view name);
// Quotes a string constant for SQL.
std::string QuotedText(std::string_view text);

// The columns that have other names now. There are none if the two are different tables.
table::Renames RenamesBetween(const TableDefinition& before, const TableDefinition& now);

// Returns why the DDL between `before` and `now` may have changed rows without the replication stream showing it, so
// that the table must be copied again. Returns nothing if the stream can be trusted.
std::optional<std::string> WhyRowsMayDiffer(const TableDefinition& before, const TableDefinition& now,
                                            const std::function<bool(Oid partition)>& is_empty);

}  // namespace meltrun::ingest::postgres
