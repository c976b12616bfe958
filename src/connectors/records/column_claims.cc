#include "connectors/records/column_claims.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/json.h"

namespace meltrun::ingest {
namespace {

constexpr const char* kOwnersProperty = "meltrun.column-owners";
constexpr const char* kTilesProperty = "meltrun.tiles";

Properties ClaimsIn(const Properties& properties, const char* property) {
  return properties.contains(property) ? PropertiesIn(VersionedProperty(properties, property), "columns")
                                       : Properties();
}

// `conflict` takes the column, the stored claim and the new one.
void AddClaims(const Properties& claims, const char* property,
               fmt::format_string<const std::string&, const std::string&, const std::string&> conflict,
               const std::string& hint, Properties& properties) {
  Properties stored = ClaimsIn(properties, property);
  for (const auto& [column, claim] : claims) {
    const std::string& first = stored.try_emplace(column, claim).first->second;
    if (first != claim) throw Error(fmt::format(conflict, column, first, claim), hint, ErrorKind::kUnsafe);
  }
  properties[property] = Json{{"version", 1}, {"columns", stored}}.dump();
}

}  // namespace

std::vector<std::string> ColumnsOwnedBy(const std::string& owner, const Properties& properties) {
  std::vector<std::string> columns;
  for (const auto& [column, own] : ClaimsIn(properties, kOwnersProperty)) {
    if (own == owner) columns.push_back(column);
  }
  return columns;
}

void ClaimColumns(const std::string& owner, const std::vector<std::string>& columns, Properties& properties) {
  Properties claims;
  for (const std::string& column : columns) claims[column] = owner;
  AddClaims(claims, kOwnersProperty, R"(column {} is written by "{}", and this stream is "{}")",
            "Leave the column out with --select. If it is the same stream, give it that --name.", properties);
}

void RequireNoOwners(const Properties& properties) {
  if (!properties.contains(kOwnersProperty)) return;
  throw Error(
      "other streams write columns of this table, which whole rows would wipe out",
      fmt::format("Add --partial-updates. If none does any more, remove the table's property {}.", kOwnersProperty),
      ErrorKind::kUnsafe);
}

void DefineTiles(const Properties& meanings, Properties& properties) {
  if (meanings.empty() && !properties.contains(kTilesProperty)) return;
  if (meanings.empty())
    throw Error("the table holds tiles, and these are plain rows", "Give the same --tiles, or another table.",
                ErrorKind::kUnsafe);
  AddClaims(meanings, kTilesProperty, "column {} of the tiles holds {}, and would now get {}",
            "Give the aggregate another name, or the tiles another table.", properties);
}

}  // namespace meltrun::ingest
