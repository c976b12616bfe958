#pragma once

#include "connectors/mirror/source_table.h"
#include "connectors/postgres/database.h"

namespace meltrun::ingest::postgres {

// Writes the SQL that selects a table's rows by their keys. The table must be called `source` in the query.
//
// It compares as the key's index does. The session has no search path, so a type of an extension would otherwise be
// compared as some type that it can be cast to.
class KeySql {
 public:
  // Looks up the key's types and operators.
  KeySql(Database& database, const TableDefinition& table);

  // A condition for the rows of a range.
  std::string Within(const mirror::KeyRange& range) const;
  // A query for those strings of the JSON array $1 that are in the range, as values of the key's first column.
  std::string ValuesWithin(const mirror::KeyRange& range) const;
  // A table `wanted`, with a row for each key, which has its index as the column `number`.
  std::string TableOf(std::span<const mirror::KeyText> keys) const;
  // A condition for the row that has the key of a row of `wanted`.
  std::string IsWanted() const;

  // Divides a range into at most `count` of about the same size, by a sample of the table's pages. The bounds have at
  // most `width` of the key's columns.
  std::vector<mirror::KeyRange> Split(Database& database, const mirror::KeyRange& range, int64_t count,
                                      size_t width) const;

 private:
  struct Column {
    std::string value;  // The column, cast to its base type.
    std::string type;
    std::string operator_schema;
  };

  std::string Constant(size_t column, const std::string& text) const;
  std::string Compared(std::string_view symbol, const mirror::KeyText& bound, size_t first, size_t end) const;

  const TableDefinition& table_;
  std::vector<Column> columns_;
};

// The SQL for the bytes of a table and its partitions, with or without the values that are stored out of line.
std::string SizeSql(const TableDefinition& table, bool includes_toast);

}  // namespace meltrun::ingest::postgres
