#include "connectors/postgres/publication.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace meltrun::ingest::postgres {
namespace {

constexpr std::string_view kInsertChanges = "insert, truncate";

}  // namespace

Publication::Publication(Database& database, const Address& address, bool may_change)
    : database_(database),
      name_(address.publication),
      inserts_name_(name_ + "_inserts"),
      comment_(MarkOfManagedPublication(address)),
      may_change_(may_change && !database.is_standby()),
      has_generated_columns_(database.version() >= 18) {
  const Json found = database.QueryJson(
      "SELECT to_json(p) FROM (SELECT *, obj_description(oid, 'pg_publication') AS mark FROM pg_publication) p WHERE "
      "pubname = $1",
      {name_});
  if (found.is_null() && database.is_standby())
    throw Error(fmt::format("the source is a standby, and has no publication {}", name_),
                "Create it on the primary, as meltrun run --dry-run shows, or name another with --publication.");
  if (found.is_null()) return;
  is_managed_ = found["mark"] == comment_;
  has_generated_columns_ = found.value("pubgencols", "") == "s";
  if (const std::optional<Error> objection = ObjectionToKinds(found)) throw Error(*objection);
}

std::optional<Error> Publication::ObjectionToKinds(const Json& options) const {
  const std::string name = options.at("pubname");
  const bool is_for_inserts = is_managed_ && name == inserts_name_;
  const bool has_changes = options.at("pubupdate") == true && options.at("pubdelete") == true;
  if (options.at("pubinsert") == true && options.at("pubtruncate") == true && (has_changes || is_for_inserts))
    return std::nullopt;
  return Error(fmt::format("the publication {} leaves out some kinds of change", name),
               fmt::format("Run ALTER PUBLICATION {} SET (publish = '{}'); or use another --publication.",
                           QuotedName(name), is_for_inserts ? kInsertChanges : kAllChanges));
}

std::vector<std::string> Publication::names() const {
  return is_managed_ ? std::vector{name_, inserts_name_} : std::vector{name_};
}

std::optional<Error> Publication::ObjectionTo(const InspectedTable& table) const {
  const TableDefinition& definition = table.definition;
  const Json& options = table.publication_options;
  if (auto objection = options.is_null() ? std::nullopt : ObjectionToKinds(options)) return objection;
  if (table.publication == name_ && (options.value("pubgencols", "") == "s") != has_generated_columns_)
    throw Error(fmt::format("the publication {} has changed which generated columns it sends", name_),
                "Run the command again.", ErrorKind::kOutage);
  if (table.is_filtered) {
    return Error(fmt::format("the publication {} has only some rows or columns of {}", name_, definition.ToString()),
                 "Publish the whole table. To leave out columns, use --select.");
  }
  if (definition.file == 0 && !options.is_null() && options.at("pubviaroot") == false) {
    return Error(fmt::format("the publication {} sends the partitions of {} as tables of their own", name_,
                             definition.ToString()),
                 fmt::format("Run ALTER PUBLICATION {} SET (publish_via_partition_root = true);", QuotedName(name_)));
  }
  if (!is_managed_ && definition.membership == 0) {
    return Error(fmt::format("{} is not in the publication {}", definition.ToString(), name_),
                 fmt::format("If it has a replica identity, run ALTER PUBLICATION {} ADD TABLE {};", QuotedName(name_),
                             definition.Quoted()));
  }
  // In someone else's publication, PostgreSQL itself refuses such changes, unless partitions have keys that their root
  // table lacks.
  if (!definition.sends_changes && table.has_had_changes && (is_managed_ || definition.file == 0)) {
    return Error(fmt::format("rows of {} get updated or deleted, and it has no replica identity to say which",
                             definition.ToString()),
                 HowToIdentifyRows(table));
  }
  if (is_managed_ && database_.is_standby() && table.publication != NameFor(definition)) {
    return Error(fmt::format("{} is not in the publication {}, which a standby cannot change", definition.ToString(),
                             NameFor(definition)),
                 fmt::format("On the primary, run ALTER PUBLICATION {} ADD TABLE {};", QuotedName(NameFor(definition)),
                             definition.Quoted()));
  }
  if (!is_managed_ || table.is_owned || table.publication == NameFor(definition)) return std::nullopt;
  return Error(
      fmt::format("only the owner of {} may publish it", definition.ToString()),
      fmt::format(
          "Have the owner run CREATE PUBLICATION {} FOR TABLE {} WITH (publish_via_partition_root = true); with all "
          "the tables to mirror, each of which needs a replica identity. Or run ALTER TABLE {} OWNER TO {};",
          QuotedName(name_), definition.Quoted(), definition.Quoted(), QuotedName(database_.user())));
}

std::string Publication::CreateStatement(const std::string& name, std::string_view changes) const {
  return fmt::format(
      "CREATE PUBLICATION {0} WITH (publish = '{1}', publish_via_partition_root = true{2});"
      "COMMENT ON PUBLICATION {0} IS '{3}';",
      QuotedName(name), changes, has_generated_columns_ ? ", publish_generated_columns = stored" : "", comment_);
}

bool Publication::SetTables(const std::vector<const InspectedTable*>& tables, bool may_wait) {
  if (!is_managed_ || !may_change_) return false;
  std::vector<std::string> removals;
  std::vector<std::string> additions;
  for (const std::string& name : names()) {
    const Json members = database_.QueryJson(
        R"(SELECT (SELECT coalesce(json_agg(json_build_array(prrelid::bigint, nspname, relname)), '[]')
        FROM pg_publication_rel JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace
        WHERE prpubid = p.oid) FROM pg_publication p WHERE pubname = $1)",
        {name});
    if (members.is_null() && !tables.empty())
      additions.push_back(CreateStatement(name, name == name_ ? kAllChanges : kInsertChanges));
    std::map<Oid, const TableDefinition*> missing;
    for (const InspectedTable* table : tables) {
      if (NameFor(table->definition) == name) missing[table->definition.oid] = &table->definition;
    }
    for (const Json& member : members) {
      if (missing.erase(member[0]) == 0)
        removals.push_back(fmt::format("ALTER PUBLICATION {} DROP TABLE ONLY {};", QuotedName(name),
                                       QuotedTable(member[1].get<std::string>(), member[2].get<std::string>())));
    }
    for (const auto& [oid, definition] : missing)
      additions.push_back(
          fmt::format("ALTER PUBLICATION {} ADD TABLE ONLY {};", QuotedName(name), definition->Quoted()));
  }
  // A removal may be what lets the source write again, so removals commit first, by themselves.
  const bool has_removed = ExecuteAll(removals, may_wait);
  return ExecuteAll(additions, may_wait) || has_removed;
}

void Publication::DropIfManaged() {
  if (is_managed_)
    ExecuteDdl(fmt::format("DROP PUBLICATION IF EXISTS {}, {};", QuotedName(name_), QuotedName(inserts_name_)));
}

// One transaction would keep the locks of some tables while it waited for another's, and their DDL would wait too.
// Returns whether any statement has been run.
bool Publication::ExecuteAll(const std::vector<std::string>& statements, bool may_wait) {
  const auto try_briefly = [&](const std::string& some) {
    try {
      ExecuteDdl(some, "50ms");
      return true;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kOutage || !database_.connection().is_open()) throw;
      return false;
    }
  };
  bool has_run = false;
  for (const auto& lot : statements | std::views::chunk(200)) {
    const bool has_run_lot = try_briefly(fmt::to_string(fmt::join(lot, "")));
    has_run |= has_run_lot || may_wait;
    for (const std::string& statement : lot | std::views::take(has_run_lot ? 0 : lot.size())) {
      if (may_wait) {
        ExecuteDdl(statement);
      } else {
        has_run |= try_briefly(statement);
      }
    }
  }
  return has_run;
}

// Runs `statements` as one transaction.
void Publication::ExecuteDdl(const std::string& statements, std::string_view lock_timeout) try {
  database_.Execute(fmt::format("SET LOCAL lock_timeout = '{}';{}", lock_timeout, statements));
} catch (const net::PostgresError& error) {
  if (error.state == "42501" && statements.contains("CREATE PUBLICATION")) {
    throw error.With(
        Remedy::Advice(fmt::format("To let it create its publication, run GRANT CREATE ON DATABASE {} TO {}; Or "
                                   "name an existing one with --publication.",
                                   QuotedName(database_.name()), QuotedName(database_.user()))));
  }
  // A table or its schema has just been dropped or replaced, or another process has just done the same.
  constexpr std::array<std::string_view, 5> kRaces = {"42P01", "3F000", "42704", "42710", "23505"};
  throw error.As(std::ranges::contains(kRaces, error.state) ? ErrorKind::kOutage : error.kind());
}

std::string HowToIdentifyRows(const InspectedTable& table) {
  const TableDefinition& definition = table.definition;
  if (definition.key.empty() && (definition.file == 0 || table.has_virtual_columns)) {
    // With a full identity, PostgreSQL would need the virtual columns published, which it cannot do.
    return fmt::format("Run ALTER TABLE {} ADD PRIMARY KEY (...){};", definition.Quoted(),
                       table.has_virtual_columns ? ", REPLICA IDENTITY DEFAULT" : "");
  }
  return fmt::format("Run ALTER TABLE {} REPLICA IDENTITY {};{}", definition.Quoted(),
                     definition.key.empty() ? "FULL" : "DEFAULT",
                     definition.file == 0 ? " and the same for each of its partitions." : "");
}

}  // namespace meltrun::ingest::postgres
