#include "connectors/postgres/scope.h"

#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <fnmatch.h>

#include "base/text.h"
#include "connectors/postgres/values.h"

namespace meltrun::ingest::postgres {
namespace {

constexpr std::string_view kOnly = "ONLY ";

std::string WithoutOnly(const std::string& pattern) { return std::string(absl::StripPrefix(pattern, kOnly)); }

std::string NameUnder(const std::string& pattern, const ListedTable& table) {
  return pattern.contains('.') ? table.schema + "." + table.name : table.name;
}

bool SpellsOut(const std::string& pattern, const ListedTable& table) {
  return WithoutOnly(pattern) == NameUnder(pattern, table);
}

bool Matches(const std::string& pattern, const ListedTable& table) {
  const std::string bare = WithoutOnly(pattern);
  return bare == table.name || SpellsOut(pattern, table) ||
         fnmatch(bare.c_str(), NameUnder(pattern, table).c_str(), 0) == 0;
}

bool MatchesAny(const std::vector<std::string>& patterns, const ListedTable& table) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) { return Matches(pattern, table); });
}

}  // namespace

RowSchema TableMapping::InputFor(const TransformOptions& transforms) const {
  RowSchema input{row, definition.key};
  for (const std::string& name : transforms.InputColumns()) {
    const auto column = FindNamed(definition.columns, name, &TableDefinition::Column::name);
    if (column == definition.columns.end() || input.row.Child(column->name) != nullptr) continue;
    if (ScaleFollowsValues(*column))
      throw Error(
          fmt::format("the numeric column {} has no fixed scale, so an expression can read it only if it is stored",
                      name),
          "Add it to --select. To hide its values, use --mask with null in place of --drop.");
    input.row.fields.push_back({.name = column->name, .type = NaturalType(*column)});
  }
  return input;
}

bool Scope::Takes(const ListedTable& listed) const {
  if (MatchesAny(exclude, listed)) return false;
  return listed.is_internal ? Names(listed) : include.empty() || MatchesAny(include, listed);
}

bool Scope::Names(const ListedTable& listed) const {
  return std::ranges::any_of(include, [&](const std::string& pattern) { return SpellsOut(pattern, listed); });
}

std::string Scope::IncludeWith(const std::string& pattern) const {
  return fmt::format("{},{}", include.empty() ? "*" : absl::StrJoin(include, ","), pattern);
}

TableMapping Scope::Map(size_t route, const TableDefinition& definition) const {
  TableMapping mapping{route, definition, iceberg::Type::Struct({})};
  const std::vector<std::string>& columns = transforms.select;
  for (const TableDefinition::Column& column : definition.columns) {
    const bool is_key = std::ranges::contains(definition.key, column.name);
    const bool is_dropped = transforms.privacy.Drops(column.name);
    if (!is_key && (is_dropped || (!columns.empty() && FindNamed(columns, column.name) == columns.end()))) continue;
    mapping.hides_key |= is_key && transforms.Derives(column.name);
    const iceberg::Field* given = declared.Child(column.name);
    iceberg::Type type = given ? given->type : NaturalType(column);
    if (is_key && (!type.is_comparable() || type.is_floating())) {
      type = {iceberg::TypeId::kString};  // Iceberg identifies no row by those types.
    } else if (given == nullptr && ScaleFollowsValues(column)) {
      mapping.scaled_columns.insert(column.name);
    }
    mapping.row.fields.push_back({.name = column.name, .type = type});
  }
  mapping.metadata_columns = transforms.FeedMetadataColumns();
  mapping.omits_children = std::ranges::any_of(include, [&](const std::string& pattern) {
    return pattern.starts_with(kOnly) && Matches(pattern, ListingOf(definition));
  });
  return mapping;
}

std::optional<Error> UnknownTableIn(const Scope& scope, const std::vector<ListedTable>& listed,
                                    const std::string& database) {
  for (const std::string& pattern : std::array{scope.include, scope.exclude} | std::views::join) {
    if (pattern.find_first_of("*?[") != std::string::npos ||
        std::ranges::any_of(listed, std::bind_front(Matches, pattern)))
      continue;
    const std::vector names(std::from_range, listed | std::views::transform(std::bind_front(NameUnder, pattern)));
    return Error(fmt::format("the database {} has no table {}", database, WithoutOnly(pattern)),
                 SuggestAmong(WithoutOnly(pattern), names, "tables"));
  }
  return std::nullopt;
}

bool IsRestricted(const std::vector<Scope>& scopes, const ListedTable& listed) {
  return std::ranges::any_of(scopes, [&](const Scope& scope) {
    // The --select, --drop and --mask of a pipeline's only route apply under any name.
    return MatchesAny(scope.exclude, listed) ||
           (scopes.size() > 1 && (!scope.transforms.select.empty() || !scope.transforms.privacy.empty()) &&
            scope.Takes(listed));
  });
}

std::optional<Error> LeakByRenaming(const std::vector<Scope>& scopes, const TableMapping& mapping,
                                    const ListedTable& earlier, const iceberg::Type& had) {
  const Scope& own = scopes[mapping.route];
  const TableDefinition& definition = mapping.definition;
  const auto asks_for_new_name = [&](const std::string& pattern) {
    return SpellsOut(pattern, ListingOf(definition)) && !SpellsOut(pattern, earlier);
  };
  if (std::ranges::any_of(own.include, asks_for_new_name)) return std::nullopt;

  // Another namespace may have other readers, so what went there is not thereby allowed here.
  std::set<std::string> allowed;
  for (size_t route = 0; route < scopes.size(); ++route) {
    if (!scopes[route].Takes(earlier) || scopes[route].TargetOf(earlier).space != own.TargetOf(earlier).space) continue;
    for (const std::string& name : scopes[route].Map(route, definition).row.ChildNames()) {
      if (!scopes[route].transforms.Derives(name) || own.transforms.Derives(name)) allowed.insert(name);
    }
  }
  if (allowed.empty() && definition.oid == earlier.oid) allowed.insert_range(had.ChildNames());
  for (const iceberg::Field& field : mapping.row.fields) {
    if (allowed.contains(field.name)) continue;
    return Error(
        fmt::format("{} was called {}.{} or has rows from it, and under that name {} is left out",
                    definition.ToString(), earlier.schema, earlier.name,
                    allowed.empty() ? "it" : "its column " + field.name),
        fmt::format("Put the new name in place of the old one in the pipeline's include and exclude. To mirror "
                    "all of the table, name it in full, like --include '{}'.",
                    own.IncludeWith(definition.ToString())));
  }
  return std::nullopt;
}

}  // namespace meltrun::ingest::postgres
