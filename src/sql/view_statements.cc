#include "sql/view_statements.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <duckdb/catalog/catalog_search_path.hpp>
#include <duckdb/main/client_data.hpp>
#include <duckdb/parser/parsed_data/create_view_info.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/statement/create_statement.hpp>
#include <duckdb/parser/statement/drop_statement.hpp>
#include <duckdb/planner/binder.hpp>

#include "base/random.h"
#include "base/text.h"
#include "iceberg/evolution.h"
#include "sql/chunk_exporter.h"
#include "sql/lake_catalog.h"
#include "sql/view_query.h"

namespace meltrun::sql {
namespace {

using catalog::TableName;
using duckdb::OnCreateConflict;

// The user's own text of the query in a CREATE VIEW statement: what is between AS and the semicolon.
std::string QueryTextIn(const std::string& statement) {
  std::optional<size_t> start;
  size_t end = statement.size();
  char previous = ' ';
  for (const auto& [type, offset] : duckdb::Parser::Tokenize(statement)) {
    const std::string_view rest = std::string_view(statement).substr(offset);
    const std::string_view word(rest.begin(), std::ranges::find_if_not(rest, absl::ascii_isalpha));
    const bool is_keyword = type == duckdb::SimplifiedTokenType::SIMPLIFIED_TOKEN_KEYWORD && previous != '.';
    if (!start && is_keyword && absl::EqualsIgnoreCase(word, "recursive"))
      throw Error::Usage("CREATE RECURSIVE VIEW is not supported", "Write WITH RECURSIVE in the view's query.");
    if (!start && is_keyword && absl::EqualsIgnoreCase(word, "as")) start = offset + word.size();
    if (rest.starts_with(';')) end = std::min<size_t>(end, offset);
    previous = rest.empty() ? ' ' : rest[0];
  }
  if (!start || *start > end) FailInvariant(std::source_location::current());
  return std::string(absl::StripAsciiWhitespace(std::string_view(statement).substr(*start, end - *start)));
}

void NumberFields(iceberg::Type& type, int& last_id) {
  for (iceberg::Field& field : type.fields) field.id = ++last_id;
  for (iceberg::Field& field : type.fields) NumberFields(field.type, last_id);
}

// Whether the name is that of an internal table, or in a namespace that DuckDB would take for one of its own.
bool IsReserved(const TableName& name) {
  constexpr auto kOwn = std::to_array<std::string_view>(
      {TEMP_CATALOG, SYSTEM_CATALOG, "information_schema", "pg_catalog", kLakeCatalogName});
  return IsInternal(name) || FindNamed(kOwn, name.space) != kOwn.end();
}

// What CREATE VIEW stores.
struct ViewDefinition {
  iceberg::Schema schema;
  iceberg::ViewVersion version;
};

class ViewStatements {
 public:
  ViewStatements(duckdb::ClientContext& context, const table::Environment& environment,
                 std::optional<std::string> default_space)
      : default_space_(std::move(default_space)),
        context_(context),
        catalog_(environment.catalog),
        clock_(environment.clock) {}

  void Create(const duckdb::CreateViewInfo& info, const std::string& sql, std::string_view dialect) {
    constexpr int kAttemptsMax = 10;
    const TableName name = Resolve(info.catalog, info.schema, info.view_name);
    if (IsReserved(name))
      throw Error::Usage(fmt::format("the name {} is reserved", name.ToString()), "Choose another.");
    for (int attempt = 0; attempt < kAttemptsMax; ++attempt) {
      const bool is_table = IsTable(name);
      const std::optional<catalog::StoredView> base = is_table ? std::nullopt : catalog_.LoadView(name);
      if ((is_table || base) && info.on_conflict == OnCreateConflict::IGNORE_ON_CONFLICT) return;
      if (is_table) {
        throw Error(fmt::format("cannot create the view {}, as a table has that name", name.ToString()),
                    "Choose another name.", ErrorKind::kOvertaken);
      }
      if (base && info.on_conflict != OnCreateConflict::REPLACE_ON_CONFLICT) {
        throw Error(fmt::format("view {} exists already", name.ToString()), "Use CREATE OR REPLACE VIEW to change it.",
                    ErrorKind::kOvertaken);
      }
      if (catalog_.CommitView(name, base, Next(name, base, Define(name, info.aliases, sql, dialect))))
        return ForgetViews(context_);
    }
    throw Error(fmt::format("other changes to {} kept coming first", name.ToString()), "Run the statement again.",
                ErrorKind::kOvertaken);
  }

  // Returns false if the view is a temporary one.
  bool Drop(const duckdb::DropInfo& info) {
    if (IsTemporary(info)) return false;
    const bool must_exist = info.if_not_found == duckdb::OnEntryNotFound::THROW_EXCEPTION;
    const TableName name =
        Resolve(info.catalog, info.schema.empty() && !CurrentSpace() ? DEFAULT_SCHEMA : info.schema, info.name);
    if (IsTable(name)) {
      throw Error::Usage(fmt::format("{} is a table, and not a view", name.ToString()),
                         "Remove it with meltrun table drop.");
    }
    if (!catalog_.DropView(name) && must_exist) {
      const std::vector known(std::from_range,
                              catalog_.ListViews(std::nullopt) | std::views::transform(&TableName::ToString));
      throw Error(fmt::format("there is no view {}", name.ToString()),
                  known.empty() ? "This catalog has no views." : SuggestAmong(name.ToString(), known, "views"),
                  ErrorKind::kNotFound);
    }
    ForgetViews(context_);
    return true;
  }

 private:
  bool IsTable(const TableName& name) { return std::ranges::contains(catalog_.ListTables(name.space), name); }

  bool IsTemporary(const duckdb::DropInfo& info) {
    if (absl::EqualsIgnoreCase(info.catalog.empty() ? info.schema : info.catalog, TEMP_CATALOG)) return true;
    return info.schema.empty() && duckdb::Catalog::GetEntry(context_, TEMP_CATALOG, DEFAULT_SCHEMA,
                                                            {duckdb::CatalogType::VIEW_ENTRY, info.name},
                                                            duckdb::OnEntryNotFound::RETURN_NULL);
  }

  // The namespace that USE has chosen, if any.
  std::optional<std::string> CurrentSpace() {
    const duckdb::CatalogSearchEntry& current = duckdb::ClientData::Get(context_).catalog_search_path->GetDefault();
    return current.schema == DEFAULT_SCHEMA ? std::nullopt : std::optional(current.schema);
  }

  // The name as the catalog spells it, since SQL ignores letter case. A part that is new stays as it is written.
  TableName Resolve(const std::string& database, const std::string& written_space, const std::string& written_name) {
    const std::optional<std::string> space = written_space.empty() ? CurrentSpace() : written_space;
    if (!space || (!database.empty() && !absl::EqualsIgnoreCase(database, kLakeCatalogName)) ||
        written_name.contains('.')) {
      throw Error::Usage(
          fmt::format("the view \"{}\" needs one namespace and a name without a dot", Excerpt(written_name)),
          "Write it like shop.paid_orders, or in a nested namespace like \"eu.shop\".paid_orders.");
    }
    TableName name = TableName::Parse(*space + "." + written_name);
    const std::set<std::string> spaces = catalog_.Namespaces();
    if (const auto found = FindNamed(spaces, name.space); found != spaces.end()) name.space = *found;
    std::vector<TableName> names = catalog_.ListTables(name.space);
    names.append_range(catalog_.ListViews(name.space));
    const auto found = FindNamed(names, name.table, &TableName::table);
    return found == names.end() ? name : *found;
  }

  // Binds the query as a reader of the view will, which validates it and gives its columns.
  ViewDefinition Define(const TableName& name, const duckdb::vector<std::string>& aliases, const std::string& sql,
                        std::string_view dialect) {
    const std::string default_space = default_space_.value_or(CurrentSpace().value_or(name.space));
    const QueryPtr query = ParseViewQuery(sql, dialect, default_space);
    duckdb::LogicalDependencyList read;
    duckdb::vector<duckdb::LogicalType> types;
    duckdb::vector<std::string> names;
    duckdb::Binder::BindView(context_, *query, kLakeCatalogName, name.space, read, aliases, types, names);
    for (const duckdb::LogicalDependency& one : read.Set()) {
      if (absl::EqualsIgnoreCase(one.entry.schema, name.space) && one.entry.name == name.table) {
        throw Error::Usage(fmt::format("view {} would read itself", name.ToString()),
                           "Give the new view another name, or have it read the tables directly.");
      }
    }
    duckdb::QueryResult::DeduplicateColumns(names);
    iceberg::ViewVersion version{.timestamp_ms = clock_.NowMs(),
                                 .summary = {{"engine-name", "meltrun"}},
                                 .representations = Json::array({iceberg::SqlRepresentation(sql, dialect)}),
                                 .default_namespace = absl::StrSplit(default_space, '.')};
    if (SelectsStar(*query)) version.summary[kQueryColumnsKey] = JsonText(std::vector<std::string>(names));
    std::ranges::copy(aliases, names.begin());
    return {SchemaOf(name, types, names), std::move(version)};
  }

  iceberg::Schema SchemaOf(const TableName& name, const duckdb::vector<duckdb::LogicalType>& types,
                           const duckdb::vector<std::string>& columns) {
    for (duckdb::case_insensitive_set_t seen; const std::string& column : columns) {
      if (!seen.insert(column).second) {
        throw Error::Usage(fmt::format("view {} would have two columns named {}", name.ToString(), column),
                           "Give each column a name of its own.");
      }
    }
    iceberg::Type row = ChunkExporter(context_, types, columns).RowType();
    for (size_t i = 0; i < types.size(); ++i) {
      if (types[i].id() == duckdb::LogicalTypeId::UUID) row.fields[i].type = {iceberg::TypeId::kUuid};
    }
    int last_id = 0;
    NumberFields(row, last_id);
    return {.row = std::move(row)};
  }

  iceberg::ViewMetadata Next(const TableName& name, const std::optional<catalog::StoredView>& base,
                             ViewDefinition definition) {
    iceberg::ViewMetadata next = base ? base->metadata : iceberg::ViewMetadata{.uuid = RandomUuid()};
    definition.version.schema_id = AddSchema(next.schemas, std::move(definition.schema));
    SetCurrentVersion(next, AddVersion(next, std::move(definition.version)), clock_.NowMs());
    ExpireVersions(next);
    if (!base) return next;
    if (const std::vector<std::string> lost = LostDialects(base->metadata, next); !lost.empty()) {
      throw Error::Usage(
          fmt::format("replacing the view {} would lose its SQL for {}", name.ToString(), absl::StrJoin(lost, " and ")),
          fmt::format("Replace it where it was made, or DROP VIEW first. The view property {}=true also allows it.",
                      iceberg::kDropDialectProperty));
    }
    return next;
  }

  const std::optional<std::string> default_space_;
  duckdb::ClientContext& context_;
  catalog::Catalog& catalog_;
  Clock& clock_;
};

}  // namespace

bool RunViewStatement(duckdb::ClientContext& context, const duckdb::SQLStatement& statement,
                      const table::Environment& environment, std::string_view dialect,
                      const std::optional<std::string>& default_space) {
  ViewStatements views(context, environment, default_space);
  bool has_run = false;
  if (const auto* create = dynamic_cast<const duckdb::CreateStatement*>(&statement)) {
    const auto* info = dynamic_cast<const duckdb::CreateViewInfo*>(create->info.get());
    has_run = info != nullptr && !info->temporary;
    if (has_run) context.RunFunctionInTransaction([&] { views.Create(*info, QueryTextIn(statement.query), dialect); });
  } else if (const auto* drop = dynamic_cast<const duckdb::DropStatement*>(&statement);
             drop != nullptr && drop->info->type == duckdb::CatalogType::VIEW_ENTRY) {
    context.RunFunctionInTransaction([&] { has_run = views.Drop(*drop->info); });
  }
  return has_run;
}

}  // namespace meltrun::sql
