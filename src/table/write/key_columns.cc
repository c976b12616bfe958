#include "table/write/key_columns.h"

#include <fmt/ranges.h>

#include <ranges>

#include "base/text.h"
#include "base/units.h"
#include "table/claims.h"
#include "table/key_index/key_index.h"

namespace meltrun::table {

using namespace iceberg;

std::vector<int> KeyPropertyIds(const TableMetadata& table) {
  return {std::from_range, SplitList(table.Property(kKeyProperty)) | std::views::transform(ParseInteger)};
}

std::vector<std::string> KeyColumns(const TableMetadata& table) {
  std::vector<int> ids = table.schema().identifier_ids;
  if (ids.empty()) ids = KeyPropertyIds(table);
  std::vector<std::string> names;
  for (const int id : ids) {
    const auto path = FindPath(table.schema().row, id);
    if (!path) return {};  // It has been dropped.
    names.push_back(path->name);
  }
  return names;
}

Type KeyNamed(const TableMetadata& table, const std::vector<std::string>& names) {
  Type key = Type::Struct({});
  for (const std::string& name : names) key.fields.push_back(*PathNamed(table.schema().row, name).field);
  return key;
}

void SetKeyProperty(TableMetadata& table, const std::vector<std::string>& names) {
  const Type key = KeyNamed(table, names);
  table.properties[kKeyProperty] = fmt::to_string(fmt::join(key.fields | std::views::transform(&Field::id), ","));
}

int64_t KeyIndexBytes(const Table& table) {
  const std::vector<std::string> key = KeyColumns(table.metadata());
  return key.empty() ? 0 : KeyIndex(table, KeyNamed(table.metadata(), key)).StoredBytes();
}

void PrebuildKeyIndex(const Table& table, const std::vector<DataFile>& files) {
  constexpr int64_t kRowsMin = 50'000;  // A writer reads fewer in milliseconds.
  int64_t rows = 0;
  for (const DataFile& file : files) rows += file.record_count;
  const std::vector<std::string> key = KeyColumns(table.metadata());
  if (rows < kRowsMin || key.empty() || Claim::Held(table, Claim::Kind::kKeyIndex).empty()) return;
  KeyIndex(table, KeyNamed(table.metadata(), key)).Prepare(files);
}

}  // namespace meltrun::table
