#include "connectors/postgres/survey.h"

#include <fmt/ranges.h>

#include <deque>

#include "base/text.h"
#include "iceberg/predicate.h"
#include "transform/where.h"

namespace meltrun::ingest::postgres {
namespace {

// Why the log does not have all the changes to the rows that a SELECT from the table gives, if it does not.
std::optional<Error> ObjectionToStorage(const InspectedTable& table, const Scope& scope, bool omits_children) {
  const std::string name = table.definition.ToString();
  if (table.has_unlogged_partitions)
    return Error(fmt::format("{} has an unlogged or foreign partition, whose changes are not in the log", name),
                 "Run ALTER TABLE ... SET LOGGED; for that partition, or detach it.");
  if (table.is_distributed)
    return Error(
        fmt::format("{} is distributed by Citus, so its changes are logged for its shards and not for it", name),
        fmt::format("To make it an ordinary table, run SELECT undistribute_table('{}');", table.definition.Quoted()));
  if (!table.unlogged_storage.empty())
    return Error(fmt::format("{} is stored by the access method {}, whose changes cannot be read from the log", name,
                             table.unlogged_storage),
                 "Store it, and each of its partitions, as a heap.");
  if (table.has_children && !omits_children)
    return Error(fmt::format("other tables inherit from {}, and their rows would be missing from its mirror", name),
                 fmt::format("Those tables can be mirrored one by one. To mirror just the rows of its own, use "
                             "--include '{}'.",
                             scope.IncludeWith("ONLY " + name)));
  return std::nullopt;
}

// Why engines could not tell the columns of `row` from each other or from their own, if they could not. A mirror that
// has such columns already, among `had`, goes on.
std::optional<Error> ObjectionToNames(const std::string& table, const iceberg::Type& row, const iceberg::Type& had) {
  constexpr std::array<std::string_view, 7> kMetadataColumns = {
      "_file", "_pos", "_deleted", "_spec_id", "_partition", "_row_id", "_last_updated_sequence_number"};
  constexpr const char* kRemedy = "Rename that column in the source, or leave it out by naming the others in --select.";
  for (const iceberg::Field& field : row.fields) {
    const auto is_alike = [&](const iceberg::Field& other) { return absl::EqualsIgnoreCase(other.name, field.name); };
    if (std::ranges::count_if(row.fields, is_alike) > 1)
      return Error(fmt::format("{} has several columns called {}, but for their case", table, field.name),
                   "Rename one of them.");
    const bool is_new = had.Child(field.name) == nullptr;
    if (is_new && std::ranges::contains(kMetadataColumns, field.name))
      return Error(fmt::format("{} has a column {}, and Iceberg reserves that name", table, field.name), kRemedy);
    // Iceberg calls a list's items NAME.element, and Parquet calls them NAME.list.element.
    for (const char* step : {".element", ".list.element"}) {
      std::string path = field.name;
      for (const iceberg::Type* type = &field.type; type->id == iceberg::TypeId::kList; type = &type->fields[0].type) {
        path += step;
        if (row.Child(path) != nullptr && (is_new || had.Child(path) == nullptr))
          return Error(fmt::format("{} has a column {}, and the items of its array {} have that name too", table, path,
                                   field.name),
                       kRemedy);
      }
    }
  }
  return std::nullopt;
}

// Many of PostgreSQL's types are mirrored as strings, and a condition would compare those otherwise than PostgreSQL
// does. Throws if `condition` does so. Its field ids are indexes into `row`.
void RequireComparableAsText(const iceberg::Predicate& condition, const iceberg::Type& row, const TableMapping& mapping,
                             const Scope& scope) {
  using enum iceberg::Predicate::Op;
  for (const iceberg::Predicate& operand : condition.operands) RequireComparableAsText(operand, row, mapping, scope);
  if (condition.values.empty()) return;
  const iceberg::Field& field = row.fields.at(condition.field_id);
  if (field.type.id != iceberg::TypeId::kString || scope.declared.Child(field.name) != nullptr) return;
  const TableDefinition::Column& column = *mapping.definition.ColumnNamed(field.name);
  const auto is_padded = [](const iceberg::Literal& value) { return std::get<std::string>(value).ends_with(' '); };
  const bool is_text = column.type == kText || column.type == kVarchar ||
                       (column.type == kBpchar && std::ranges::none_of(condition.values, is_padded));
  const bool equates_labels = !column.label_stamps.empty() && (condition.op == kIn || condition.op == kNotIn);
  if (column.dimensions == 0 && (is_text || equates_labels)) return;
  throw Error(
      fmt::format("--where would compare column {} as text, which PostgreSQL does not", field.name),
      {Remedy::SetOption("compare the mirror's text all the same", "--schema", QuotedName(field.name) + " string")});
}

// The route's --where, if it only compares the source's columns with constants. Its field ids are indexes into `row`.
std::optional<iceberg::Predicate> SimpleConditionOn(const iceberg::Type& row, const TransformOptions& transforms) try {
  if (transforms.where.empty() ||
      std::ranges::any_of(WhereFilter::ColumnsIn(transforms.where),
                          [&](const std::string& name) { return transforms.Computes(name); }))
    return std::nullopt;
  std::deque<iceberg::Field> columns;
  const auto find = [&](const std::string& name) {
    const iceberg::FieldPath path = PathNamed(row, name);
    return iceberg::FieldPath{&columns.emplace_back(path.indexes[0], name, path.field->type)};
  };
  return iceberg::ParsePredicate(transforms.where, find);
} catch (const Error&) {
  return std::nullopt;
}

// Throws if the mirror could not find the row that a change is to, or its audit could not tell which rows it should
// have.
void RequireMirrorable(const TransformOptions& transforms, const TableDefinition& table) {
  constexpr const char* kRemedy = "Give the table a primary key, or a route of its own.";
  if (table.key.empty() && transforms.merge.keeps_old_rows())
    throw Error("it has no key, and this --write-mode needs one", kRemedy);
  if (table.key.empty() && table.sends_changes && !transforms.metadata_columns.empty())
    throw Error(
        "it has no key, so a delete finds its row by all columns, and would not know those of --metadata-columns",
        kRemedy);
  for (const std::string& name : table.key) {
    if (transforms.Computes(name))
      throw Error(fmt::format("--compute would replace its key column {}, and a mirror has its source's key", name),
                  "Give the computed column another name.");
  }
  std::vector<std::string> filtered_by = WhereFilter::ColumnsIn(transforms.where);
  filtered_by.append_range(transforms.sample_by);
  if (transforms.DependsOnMetadata(filtered_by))
    throw Error("a mirror cannot choose its rows by a metadata column, which differs in each copy");
}

// Why the route's transforms cannot be applied to the table, if they cannot.
std::optional<Error> ObjectionToTransforms(const Scope& scope, const TableMapping& mapping) try {
  RequireMirrorable(scope.transforms, mapping.definition);
  const RowSchema input = mapping.InputFor(scope.transforms);
  const TransformChain trial(scope.transforms, input);
  if (const auto condition = SimpleConditionOn(input.row, scope.transforms))
    RequireComparableAsText(*condition, input.row, mapping, scope);
  return std::nullopt;
} catch (const Error& error) {
  return error.At(mapping.definition.ToString());
}

}  // namespace

std::optional<Error> Surveyor::ObjectionTo(const InspectedTable& table, const TableMapping& mapping) const {
  const TableDefinition& definition = table.definition;
  const catalog::TableName target = scopes_[mapping.route].TargetOf(ListingOf(definition));
  const iceberg::Type had = past_.columns_of(target, definition);
  if (auto leak = LeakBy(mapping, had)) return leak;
  const std::string user = QuotedName(database_.user());
  if (!table.is_readable) {
    return Error(fmt::format("{} may not read {}", database_.user(), definition.ToString()),
                 fmt::format("Run GRANT USAGE ON SCHEMA {0} TO {2}; GRANT SELECT ON {1} TO {2};",
                             QuotedName(definition.schema), definition.Quoted(), user));
  }
  if (table.hides_rows)
    return Error(fmt::format("row security hides rows of {} from {}", definition.ToString(), database_.user()),
                 fmt::format("Run ALTER ROLE {} BYPASSRLS;", user));
  if (auto objection = ObjectionToStorage(table, scopes_[mapping.route], mapping.omits_children)) return objection;
  if (mapping.row.fields.empty()) return Error(fmt::format("{} has no column to mirror", definition.ToString()));
  for (const std::string& name : definition.key) {
    if (definition.ColumnNamed(name) == nullptr)
      return Error(fmt::format("the key of {} has the generated column {}, which the source does not publish",
                               definition.ToString(), name));
  }
  if (auto objection = ObjectionToNames(definition.ToString(), mapping.row, had)) return objection;
  if (auto objection = ObjectionToTransforms(scopes_[mapping.route], mapping)) return objection;
  if (past_.need_full_identity.contains(target) && !table.has_full_identity)
    return Error(
        fmt::format("updates of {} keep leaving out large values that the filter, or a row that enters it, needs",
                    definition.ToString()),
        fmt::format("Run ALTER TABLE {} REPLICA IDENTITY FULL;{}", definition.Quoted(),
                    definition.file == 0 ? " and the same for each of its partitions." : ""));
  return publication_.ObjectionTo(table);
}

// An error if the mapping would store what the routes have kept out so far. `had` has its mirror's present columns.
std::optional<Error> Surveyor::LeakBy(const TableMapping& mapping, const iceberg::Type& had) const {
  const TableDefinition& definition = mapping.definition;
  const std::vector<std::string>& selected = scopes_[mapping.route].transforms.select;
  for (const std::string& name : definition.key) {
    if (selected.empty() || had.fields.empty() || had.Child(name) != nullptr ||
        FindNamed(selected, name) != selected.end())
      continue;
    return Error(
        fmt::format("the key of {} now has the column {}, which --select leaves out", definition.ToString(), name),
        "A mirror needs its key, so add the column to --select.");
  }
  const Scope& scope = scopes_[mapping.route];
  const auto is_protected = [&](const std::string& name) {
    return scope.transforms.privacy.ActionFor(name) != PrivacyRules::Action::kKeep;
  };
  for (const auto& [old_name, name] : scope.transforms.privacy.empty()
                                          ? table::Renames()
                                          : past_.renames_of(scope.TargetOf(ListingOf(definition)), definition)) {
    if (!is_protected(old_name) || is_protected(name) || scope.declared.Child(name) != nullptr) continue;
    return Error(fmt::format("column {} of {} is dropped or masked, and has been renamed to {}, which is not", old_name,
                             definition.ToString(), name),
                 fmt::format("Add a rule for {}. To store it as it is, declare it with --schema.", name));
  }
  std::vector parts(std::from_range, definition.partitions | std::views::transform(&TableDefinition::Partition::oid));
  parts.push_back(definition.oid);
  std::set<std::pair<std::string, std::string>> checked;
  for (const Oid part : parts) {
    const std::optional<ListedTable> earlier = RestrictedName(part);
    if (!earlier || !checked.emplace(earlier->schema, earlier->name).second) continue;
    if (auto leak = LeakByRenaming(scopes_, mapping, *earlier, had)) return leak;
  }
  return std::nullopt;
}

// The name that the table had when it was last seen to be restricted, if the routes still restrict that name.
std::optional<ListedTable> Surveyor::RestrictedName(Oid table) const {
  const auto found = past_.restricted.find(table);
  if (found == past_.restricted.end()) return std::nullopt;
  const ListedTable earlier{table, found->second.first, found->second.second};
  return IsRestricted(scopes_, earlier) ? std::optional(earlier) : std::nullopt;
}

// A table keeps its restricted name through any renames, until it is `accepted` under a new one. A partition has the
// name of its table, which it so keeps when it is detached.
void Surveyor::NoteRestricted(const std::vector<ListedTable>& listed, const std::set<Oid>& accepted) {
  RestrictedTables restricted;
  for (const ListedTable& table : listed) {
    const auto note = [&](Oid part) {
      const std::optional<ListedTable> earlier = accepted.contains(table.oid) ? std::nullopt : RestrictedName(part);
      const ListedTable& name = earlier ? *earlier : table;
      if (IsRestricted(scopes_, name)) restricted[part] = {name.schema, name.name};
    };
    note(table.oid);
    std::ranges::for_each(table.partitions, note);
  }
  past_.restricted = std::move(restricted);
}

std::map<Oid, std::vector<size_t>> Surveyor::RoutesOf(const std::vector<ListedTable>& listed, Result& result) const {
  std::map<Oid, std::vector<size_t>> routes;
  for (const ListedTable& table : listed) {
    for (size_t route = 0; route < scopes_.size(); ++route) {
      if (!scopes_[route].Takes(table)) continue;
      if (!table.is_unlogged) {
        routes[table.oid].push_back(route);
        continue;
      }
      const std::string message = fmt::format("{}.{} is unlogged, and so is not mirrored", table.schema, table.name);
      if (scopes_[route].Names(table)) {
        const std::string remedy = fmt::format("Run ALTER TABLE {} SET LOGGED; or take it out of --include.",
                                               QuotedTable(table.schema, table.name));
        result.faults.try_emplace(scopes_[route].TargetOf(table), route, Error(message, remedy));
      } else {
        notify_(message);
      }
    }
  }
  return routes;
}

void Surveyor::NoteLimits(const InspectedTable& table) const {
  const std::string name = table.definition.ToString();
  if (!table.definition.sends_changes)
    notify_(fmt::format("{} has no replica identity, so its rows may only be inserted. If they ever change: {}", name,
                        HowToIdentifyRows(table)));
  if (!table.left_out.empty())
    notify_(fmt::format("the source does not publish these generated columns of {}: {}", name,
                        fmt::join(table.left_out, ", ")));
}

Surveyor::Result Surveyor::Survey(bool allows_faults, bool follows) {
  for (;;) {
    if (std::optional<Result> result = TrySurvey(allows_faults, follows)) return *std::move(result);
  }
}

std::optional<Surveyor::Result> Surveyor::TrySurvey(bool allows_faults, bool follows) {
  const bool is_running = allows_faults && follows;
  const std::vector<ListedTable> listed = ListTables(database_);
  Result result;
  std::map<Oid, std::vector<size_t>> routes_of = RoutesOf(listed, result);
  std::vector<InspectedTable> tables = Inspect(database_, std::vector(std::from_range, routes_of | std::views::keys),
                                               publication_.names(), publication_.has_generated_columns());
  // If two tables would go to one mirror, the one that has it already comes first.
  std::map<catalog::TableName, int> claims;
  const auto target_of = [&](const InspectedTable& table) {
    return scopes_[routes_of[table.definition.oid].at(0)].TargetOf(ListingOf(table.definition));
  };
  for (const InspectedTable& table : tables) ++claims[target_of(table)];
  std::ranges::stable_partition(tables, [&](const InspectedTable& table) {
    return claims[target_of(table)] == 1 || past_.is_mirror_of(target_of(table), table.definition.oid);
  });

  std::vector<const InspectedTable*> published;
  std::set<Oid> accepted;
  std::set<std::string> messages;
  for (const InspectedTable& table : tables) {
    const TableDefinition& definition = table.definition;
    const auto names_it = [&](const Scope& scope) { return scope.Names(ListingOf(definition)); };
    if (!publication_.is_managed() && definition.membership == 0 && std::ranges::none_of(scopes_, names_it)) continue;
    bool is_mapped = false;
    accepted.insert(definition.oid);
    for (const size_t route : routes_of[definition.oid]) {
      const TableMapping mapping = scopes_[route].Map(route, definition);
      const catalog::TableName name = scopes_[route].TargetOf(ListingOf(definition));
      std::optional<Error> objection = ObjectionTo(table, mapping);
      if (!objection && table.is_locked && !publication_.HasInPlace(table) && is_running)
        objection = Error(fmt::format("{} is locked, and cannot be published until that ends", definition.ToString()));
      if (!objection && !result.mappings.try_emplace(name, mapping).second) {
        objection =
            Error::Usage(fmt::format("{} and {} would both go to {}", result.mappings.at(name).definition.ToString(),
                                     definition.ToString(), name.ToString()),
                         R"(Use a --table like "{schema}.{table}", or leave one out with --exclude.)");
        if (!is_running) throw Error(*objection);
        notify_(fmt::format("{} is not mirrored yet: {}", definition.ToString(), objection->Explanation(". ")));
      }
      is_mapped |= !objection;
      if (!objection) continue;
      accepted.erase(definition.oid);
      messages.insert(objection->what());
      const std::string advice = fmt::format("To go on without the table, add --exclude '{}'.", definition.ToString());
      result.faults.try_emplace(name, route, objection->With(Remedy::Advice(advice)).As(ErrorKind::kFailed));
    }
    // One that has lost a grant stays, for when it has that again. One that has lost its identity must not.
    if (is_mapped || (definition.membership != 0 && definition.sends_changes)) published.push_back(&table);
    if (is_mapped && (past_.is_new || definition.membership == 0)) NoteLimits(table);
  }
  if (!std::ranges::includes(suspected_, messages)) {
    suspected_.merge(messages);
    return std::nullopt;
  }
  suspected_ = std::move(messages);

  const bool fails = !result.faults.empty() && (!allows_faults || (result.mappings.empty() && !follows));
  if (const std::optional<Error> typo = result.faults.empty() ? UnusedName(listed, result.mappings) : std::nullopt) {
    if (past_.is_new) throw Error(*typo);
    notify_(typo->what());
  }
  for (const TableMapping& mapping : result.mappings | std::views::values) {
    if (auto typo = scopes_[mapping.route].transforms.privacy.UnmatchedRule(mapping.row.ChildNames()))
      throw *std::move(typo);
  }
  past_.is_new = false;
  NoteRestricted(listed, accepted);
  if (fails) std::erase_if(published, [](const InspectedTable* table) { return table->definition.membership == 0; });
  const bool has_changed = publication_.SetTables(published, /*may_wait=*/!is_running);
  if (fails) throw Error(result.faults.begin()->second.error);
  // A table may have been locked only after it was inspected.
  const auto is_misplaced = [&](const InspectedTable* table) {
    return accepted.contains(table->definition.oid) && !publication_.HasInPlace(*table);
  };
  if (std::ranges::any_of(published, is_misplaced)) return std::nullopt;
  std::erase_if(result.faults, [&](const auto& fault) { return result.mappings.contains(fault.first); });
  return has_changed ? std::nullopt : std::optional(std::move(result));
}

std::optional<Error> Surveyor::UnusedName(const std::vector<ListedTable>& listed, const TableMappings& mappings) const {
  for (size_t route = 0; route < scopes_.size(); ++route) {
    const Scope& scope = scopes_[route];
    if (auto unknown = UnknownTableIn(scope, listed, database_.name())) return unknown;
    std::vector<std::string> columns;
    for (const TableMapping& mapping : mappings | std::views::values) {
      if (mapping.route == route)
        columns.append_range(mapping.definition.columns | std::views::transform(&TableDefinition::Column::name));
    }
    for (const std::string& name :
         std::array{scope.transforms.select, scope.declared.ChildNames()} | std::views::join) {
      if (FindNamed(columns, name) == columns.end() && !scope.transforms.Computes(name) &&
          !scope.transforms.IsOwn(name))
        return Error(fmt::format("none of the tables has a column {}", name), SuggestAmong(name, columns, "columns"));
    }
  }
  return std::nullopt;
}

}  // namespace meltrun::ingest::postgres
