#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace meltrun::ingest::postgres {

using Oid = uint32_t;

inline constexpr const char* kShapeProperty = "meltrun.postgres";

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

// What the server's catalog says of a table. The stream tells nothing of DDL, so two of these are the only evidence
// that rows have changed by it. Stamps are versions of the catalog's rows, so they also show DDL that was undone.
// A stamp that a stored shape lacks is 0 or empty, and is not compared.
struct Shape {
  struct Column {
    int number = 0;
    std::string name;
    Oid type = 0;  // Within its domains and its array.
    int modifier = -1;
    int dimensions = 0;
    std::vector<std::string> parts;         // The labels of an enum, or the definition of a composite type.
    int64_t stamp = 0;                      // The transaction that last altered it.
    bool fills_old_rows = false;            // Whether it was added with a default.
    std::vector<std::string> label_stamps;  // One for each label, if the type is an enum.
    int64_t inner_stamp = 0;  // A hash of the composite types and the enums that any other type is made of.

    bool HasLabel(std::string_view label) const;
    bool operator==(const Column&) const = default;
  };
  struct Partition {
    Oid oid = 0;
    Oid file = 0;
    int64_t stamp = 0;          // The transaction that attached it.
    bool was_attached = false;  // Otherwise it was created as a partition, and so empty.

    bool operator==(const Partition&) const = default;
  };

  std::string database;
  std::string schema;
  std::string name;
  Oid oid = 0;
  Oid file = 0;  // Another after each rewrite. 0 if it is partitioned.
  std::vector<Partition> partitions;
  int column_count = 0;         // Dropped ones too.
  std::vector<Column> columns;  // Those that the stream has.
  std::vector<std::string> key;
  Oid key_stamp = 0;           // The key's constraint, or else its index.
  bool sends_changes = false;  // Whether its updates and deletes can be published.
  int64_t membership = 0;      // Another if it has left its publication, or that was altered. 0 while it is in none.
  // Changes when the table moves to another schema. 0 unless it is published as one of a schema's tables, or of all.
  int64_t schema_stamp = 0;
  // When the server's statistics began. Empty if it sends changes, as the statistics then play no part.
  std::string statistics_stamp;

  // As an Iceberg table has it in a property.
  static std::optional<Shape> In(const Properties& properties);
  void Store(Properties& properties) const;
  static Shape FromJson(const Json& json);

  std::string ToString() const { return schema + "." + name; }
  std::string Quoted() const;
  // As in a FROM clause: without the tables that inherit from it.
  std::string Source() const { return (file == 0 ? "" : "ONLY ") + Quoted(); }
  const Column* ColumnNamed(std::string_view wanted) const;
  bool operator==(const Shape&) const = default;
};

// For SQL.
std::string QuotedName(std::string_view name);
std::string QuotedTable(std::string_view schema, std::string_view name);

// Why the stream cannot bring a table's rows from one shape to the other, if it cannot.
std::optional<std::string> WhyRowsMayDiffer(const Shape& before, const Shape& now,
                                            const std::function<bool(Oid partition)>& is_empty);

}  // namespace meltrun::ingest::postgres
