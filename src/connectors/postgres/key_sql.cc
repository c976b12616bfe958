#include "connectors/postgres/key_sql.h"

#include <fmt/ranges.h>

namespace meltrun::ingest::postgres {
namespace {

// For each column of the key's index: its declared type, and the schema of the operators that the index uses.
constexpr const char* kKeyOperatorsQuery = R"(
SELECT json_agg(json_build_array(format_type(coalesce(nullif(base, 0), atttypid), -1), (
    SELECT min(oprnamespace::regnamespace::text) FROM pg_opclass c
    JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, opcintype, opcintype, 3)
    JOIN pg_operator o ON o.oid = amopopr WHERE c.oid = class)) ORDER BY place)
FROM pg_index, unnest(indkey::int2[], indclass::oid[], $3::oid[]) WITH ORDINALITY part (number, class, base, place), pg_attribute
WHERE indrelid = $1 AND place <= indnkeyatts AND attrelid = indrelid AND attnum = number
  AND indexrelid = coalesce((SELECT conindid FROM pg_constraint WHERE oid = $2), $2))";

}  // namespace

std::string SizeSql(const TableDefinition& table, bool includes_toast) {
  return fmt::format(
      "(SELECT coalesce(sum({}(relid)), 0) FROM (SELECT {}::regclass UNION SELECT relid FROM pg_partition_tree({})) "
      "parts (relid))",
      includes_toast ? "pg_table_size" : "pg_relation_size", table.oid, table.oid);
}

KeySql::KeySql(Database& database, const TableDefinition& table) : table_(table) {
  std::vector<Oid> base_types;
  for (const std::string& name : table.key) {
    const TableDefinition::Column& column = *table.ColumnNamed(name);
    base_types.push_back(column.dimensions == 0 ? column.type : 0);
  }
  const Json found = database.QueryJson(kKeyOperatorsQuery, {std::to_string(table.oid), std::to_string(table.key_stamp),
                                                             fmt::format("{{{}}}", fmt::join(base_types, ","))});
  if (found.size() != table.key.size()) throw mirror::Interrupted("its key is being altered");
  for (size_t i = 0; i < found.size(); ++i) {
    const std::string type = found[i][0];
    columns_.push_back({fmt::format("source.{}::{}", QuotedName(table.key[i]), type), type,
                        found[i][1].is_null() ? "pg_catalog" : found[i][1]});
  }
}

std::string KeySql::Constant(size_t column, const std::string& text) const {
  return fmt::format("{}::{}", QuotedText(text), columns_.at(column).type);
}

// Compares the columns from `first` up to `end` with those of `bound`.
std::string KeySql::Compared(std::string_view symbol, const mirror::KeyText& bound, size_t first, size_t end) const {
  if (first >= end) return "true";
  std::vector<std::string> values;
  std::vector<std::string> constants;
  for (size_t i = first; i < end; ++i) {
    values.push_back(columns_.at(i).value);
    constants.push_back(Constant(i, bound[i]));
  }
  return fmt::format("({}) OPERATOR({}.{}) ({})", fmt::join(values, ", "), columns_[0].operator_schema, symbol,
                     fmt::join(constants, ", "));
}

// Only the first column of a comparison of rows ends a scan of the index, so those that the bounds share are apart.
std::string KeySql::Within(const mirror::KeyRange& range) const {
  const auto shared = static_cast<size_t>(std::ranges::mismatch(range.from, range.to).in1 - range.from.begin());
  return fmt::format("{} AND {} AND {}", Compared("=", range.from, 0, shared),
                     Compared(">=", range.from, shared, range.from.size()),
                     Compared("<", range.to, shared, range.to.size()));
}

// The union gives the strings the column's collation.
std::string KeySql::ValuesWithin(const mirror::KeyRange& range) const {
  return fmt::format(R"(SELECT coalesce(json_agg({0}), '[]') FROM (SELECT {0} FROM {1} source WHERE false
      UNION ALL SELECT json_array_elements_text($1)) source ({2}) WHERE {3})",
                     columns_[0].value, table_.Source(), QuotedName(table_.key[0]), Within(range));
}

std::string KeySql::TableOf(std::span<const mirror::KeyText> keys) const {
  std::vector<std::string> rows;
  for (const mirror::KeyText& key : keys) {
    std::string row = std::to_string(rows.size());
    for (size_t i = 0; i < key.size(); ++i) row += ", " + Constant(i, key[i]);
    rows.push_back(std::move(row));
  }
  return fmt::format("(VALUES ({})) wanted (number)", fmt::join(rows, "), ("));
}

// VALUES calls its columns column1, column2 and so on.
std::string KeySql::IsWanted() const {
  std::vector<std::string> tests;
  for (const Column& column : columns_)
    tests.push_back(
        fmt::format("{} OPERATOR({}.=) wanted.column{}", column.value, column.operator_schema, tests.size() + 2));
  return fmt::to_string(fmt::join(tests, " AND "));
}

std::vector<mirror::KeyRange> KeySql::Split(Database& database, const mirror::KeyRange& range, int64_t count,
                                            size_t width) const {
  // The rows of a page tend to have close keys, so the sample is of many pages and few of their rows.
  constexpr int64_t kPagesPerRange = 24;
  std::vector<std::string> values;
  std::vector<std::string> order;
  std::vector<std::string> texts;
  for (const Column& column : columns_ | std::views::take(width)) {
    if (column.operator_schema != columns_[0].operator_schema) break;  // A row is compared by one operator.
    texts.push_back(fmt::format("concat(k{})", values.size()));
    values.push_back(fmt::format("{} AS k{}", column.value, values.size()));
    order.push_back(fmt::format("{} USING OPERATOR({}.<)", column.value, column.operator_schema));
  }
  const std::string percent =
      fmt::format("least(100, 100.0 * {} * {} / greatest({}, 1) * {} / greatest({}, 1))", kPagesPerRange * count,
                  "current_setting('block_size')::int", SizeSql(table_, false), SizeSql(table_, true), range.bytes);
  const std::vector<Database::Values> bounds = database.Execute(fmt::format(
      R"(SELECT {0} FROM (SELECT {1}, row_number() OVER (ORDER BY {2}) - 1 AS place, count(*) OVER () AS total
           FROM {3} source TABLESAMPLE SYSTEM ({4}) WHERE random() < 0.25 AND {5}) sample
         WHERE place > 0 AND place * {6} / total <> (place - 1) * {6} / total ORDER BY place)",
      fmt::join(texts, ", "), fmt::join(values, ", "), fmt::join(order, ", "), table_.Source(), percent, Within(range),
      count));

  std::vector<mirror::KeyRange> ranges = {{range.from}};
  for (const Database::Values& row : bounds) {
    mirror::KeyText bound;
    for (const std::optional<std::string>& text : row) bound.push_back(text.value_or(""));
    if (bound == ranges.back().from) continue;
    ranges.back().to = bound;
    ranges.push_back({bound});
  }
  ranges.back().to = range.to;
  for (mirror::KeyRange& one : ranges) one.bytes = range.bytes / std::ssize(ranges);
  ranges.back().bytes += range.bytes % std::ssize(ranges);
  return ranges;
}

}  // namespace meltrun::ingest::postgres
