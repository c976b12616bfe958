#include "table/index/definition.h"

#include <fmt/format.h>

#include <set>

#include "base/error.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

constexpr const char* kIndexesProperty = "meltrun.indexes";

bool IsIndexable(const Type& type) {
  return Transform{Transform::Kind::kBucket}.Accepts(type);  // For the same reason: equal values must hash alike.
}

// No row depends on it, so one that cannot be read declares nothing.
std::set<int> DeclaredIds(const TableMetadata& table) try {
  if (!HasEverHadIndexes(table)) return {};
  const Json stored = Json::parse(table.Property(kIndexesProperty));
  return stored.at("version") == 1 ? stored.at("field-ids").get<std::set<int>>() : std::set<int>();
} catch (const Json::exception&) {
  return {};
}

}  // namespace

FieldPath IndexableColumn(const Type& row, std::string_view name) {
  FieldPath path = PathNamed(row, name);
  if (IsIndexable(path.field->type)) return path;
  throw Error::Usage(
      fmt::format("cannot index {}: it is of type {}", path.name, ToString(path.field->type)),
      "Choose a column of integers, decimals, times, strings, UUIDs or bytes. It may be within a struct.");
}

std::vector<FieldPath> IndexedColumns(const TableMetadata& table, const Type& row) {
  std::vector<FieldPath> columns;
  for (const int id : DeclaredIds(table)) {
    if (const auto path = FindPath(row, id); path && IsIndexable(path->field->type)) columns.push_back(*path);
  }
  return columns;
}

bool SetIndexed(TableMetadata& table, int field_id, bool indexed) {
  std::set<int> ids = DeclaredIds(table);
  if (!(indexed ? ids.insert(field_id).second : ids.erase(field_id) > 0)) return false;
  table.properties[kIndexesProperty] = Json{{"version", 1}, {"field-ids", ids}}.dump();
  return true;
}

bool HasEverHadIndexes(const TableMetadata& table) { return table.properties.contains(kIndexesProperty); }

std::string IndexesFolder(const TableMetadata& table) { return table.location + "/_meltrun/indexes"; }

std::string IndexFolder(const TableMetadata& table, int field_id) {
  return fmt::format("{}/{}", IndexesFolder(table), field_id);
}

}  // namespace meltrun::table
