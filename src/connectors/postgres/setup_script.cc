#include "connectors/postgres/setup_script.h"

#include <fmt/ranges.h>

#include "connectors/postgres/publication.h"

namespace meltrun::ingest::postgres {
namespace {

constexpr const char* kSetupFactsQuery = R"(
SELECT json_build_object(
  'wal_level', current_setting('wal_level'), 'has_feedback', current_setting('hot_standby_feedback')::bool,
  'has_slot', EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1),
  'slots', (SELECT count(*) FROM pg_replication_slots), 'slots_max', current_setting('max_replication_slots')::int,
  'senders', (SELECT count(*) FROM pg_stat_replication WHERE pid NOT IN (
    SELECT active_pid FROM pg_replication_slots WHERE slot_name = $1 AND active)),
  'senders_max', current_setting('max_wal_senders')::int,
  'is_rds', to_regrole('rds_replication') IS NOT NULL,
  'may_replicate', rolsuper OR rolreplication OR coalesce(pg_has_role(to_regrole('rds_replication'), 'USAGE'), false),
  'may_create', has_database_privilege(current_database(), 'CREATE'),
  'publication', (SELECT to_json(p) FROM (SELECT *, obj_description(oid, 'pg_publication') AS mark FROM pg_publication) p
                  WHERE pubname = $2))
FROM pg_roles WHERE rolname = current_user)";

// Statements in groups, each under a comment. No comment has a name from the database, which could end it.
class Script {
 public:
  void Add(const std::string& comment, const std::string& statement) {
    auto group = std::ranges::find(groups_, comment, &Group::first);
    if (group == groups_.end()) group = groups_.insert(group, {comment, {}});
    if (!std::ranges::contains(group->second, statement)) group->second.push_back(statement);
  }

  std::string ToString() const {
    if (groups_.empty()) return "";
    std::string text = "-- Run this with psql, as an administrator, in the database that is to be mirrored.\n";
    for (const auto& [comment, statements] : groups_)
      text += fmt::format("\n-- {}\n{}\n", comment, fmt::join(statements, "\n"));
    return text;
  }

 private:
  using Group = std::pair<std::string, std::vector<std::string>>;

  std::vector<Group> groups_;
};

void AddSettings(Database& database, const Json& facts, Script& script) {
  const std::string restart = facts["is_rds"] == true
                                  ? "On Amazon RDS, set rds.logical_replication to 1 in place of these, and reboot."
                                  : "These take effect once the server has been restarted.";
  if (facts["wal_level"] != "logical") script.Add(restart, "ALTER SYSTEM SET wal_level = logical;");
  if (facts["has_slot"] == false && facts["slots"] >= facts["slots_max"])
    script.Add(restart, fmt::format("ALTER SYSTEM SET max_replication_slots = {};", facts["slots"].get<int>() + 10));
  // Making the slot takes a second session.
  if (facts["senders"].get<int>() + 2 > facts["senders_max"])
    script.Add(restart, fmt::format("ALTER SYSTEM SET max_wal_senders = {};", facts["senders"].get<int>() + 10));
  if (database.is_standby() && facts["has_feedback"] == false)
    script.Add("Run this one on the standby, and all that is not a setting on its primary.",
               "ALTER SYSTEM SET hot_standby_feedback = on; SELECT pg_reload_conf();");
  if (database.NamesThatAwaitSession())
    script.Add("Commits must not wait for meltrun. Put the names of the real standbys in this, and remove the dashes.",
               "-- ALTER SYSTEM SET synchronous_standby_names = 'NAME'; SELECT pg_reload_conf();");
}

void AddGrants(Database& database, const Json& facts, const std::vector<InspectedTable>& tables, Script& script) {
  const std::string comment = "The rights of meltrun's user.";
  const std::string user = QuotedName(database.user());
  if (facts["may_replicate"] == false)
    script.Add(comment, facts["is_rds"] == true ? fmt::format("GRANT rds_replication TO {};", user)
                                                : fmt::format("ALTER ROLE {} REPLICATION;", user));
  for (const InspectedTable& table : tables) {
    if (table.hides_rows) script.Add(comment, fmt::format("ALTER ROLE {} BYPASSRLS;", user));
    if (table.is_readable) continue;
    script.Add(comment, fmt::format("GRANT USAGE ON SCHEMA {} TO {};", QuotedName(table.definition.schema), user));
    script.Add(comment, fmt::format("GRANT SELECT ON {} TO {};", table.definition.Quoted(), user));
  }
}

// Returns false if the table needs a key, which only its owner can choose.
bool AddIdentity(const InspectedTable& table, Script& script) {
  const TableDefinition& definition = table.definition;
  if (definition.file == 0 || (definition.key.empty() && table.has_virtual_columns)) {
    script.Add(
        "These tables need a primary key, and the default replica identity. Choose its columns, and remove the dashes.",
        fmt::format("-- {:?}", HowToIdentifyRows(table)));
    return false;
  }
  script.Add("Updates and deletes must say which rows they change.",
             fmt::format("ALTER TABLE {} REPLICA IDENTITY {};", definition.Quoted(),
                         definition.key.empty() ? "FULL" : "DEFAULT"));
  return true;
}

// A user who does not own the tables cannot keep a publication. Giving it them would take them from the application, so
// the administrator makes the publication instead.
void AddPublication(Database& database, const Json& facts, const Address& address,
                    const std::vector<InspectedTable>& tables, Script& script) {
  const std::string comment = "The publication. Add each new table to it, once that has a replica identity.";
  const std::string name = QuotedName(address.publication);
  const Json& found = facts["publication"];
  const bool can_manage = !database.is_standby() && std::ranges::all_of(tables, &InspectedTable::is_owned);
  const bool is_managed = found.is_null() ? can_manage : found["mark"] == MarkOfManagedPublication(address);
  if (found.is_null() && can_manage && facts["may_create"] == false)
    script.Add(
        "So that meltrun can make its publication.",
        fmt::format("GRANT CREATE ON DATABASE {} TO {};", QuotedName(database.name()), QuotedName(database.user())));
  std::vector<std::string> missing;
  bool has_partitions = false;
  for (const InspectedTable& table : tables) {
    const bool must_be_added =
        table.definition.membership == 0 && (!is_managed || !table.is_owned || database.is_standby());
    // A publication of all changes would make the server refuse updates of a table without an identity.
    const bool needs_identity =
        !table.definition.sends_changes && (must_be_added || (is_managed && table.has_had_changes));
    if ((!needs_identity || AddIdentity(table, script)) && must_be_added)
      missing.push_back("ONLY " + table.definition.Quoted());
    has_partitions |= table.definition.file == 0;
  }
  if (found.is_null() && !can_manage)
    script.Add(comment, fmt::format("CREATE PUBLICATION {} WITH (publish_via_partition_root = true{});", name,
                                    database.version() >= 18 ? ", publish_generated_columns = stored" : ""));
  const auto is_off = [&](const char* option) { return !found.is_null() && found[option] == false; };
  if (std::ranges::any_of(std::array{"pubinsert", "pubupdate", "pubdelete", "pubtruncate"}, is_off))
    script.Add(comment, fmt::format("ALTER PUBLICATION {} SET (publish = '{}');", name, kAllChanges));
  if (has_partitions && is_off("pubviaroot"))
    script.Add(comment, fmt::format("ALTER PUBLICATION {} SET (publish_via_partition_root = true);", name));
  for (const std::string& table : missing)
    script.Add(comment, fmt::format("ALTER PUBLICATION {} ADD TABLE {};", name, table));
}

}  // namespace

std::string SetupScriptFor(Database& database, const Address& address, const std::vector<Scope>& scopes) {
  const Json facts = database.QueryJson(kSetupFactsQuery, {address.slot, address.publication});
  std::vector<Oid> taken;
  for (const ListedTable& table : ListTables(database)) {
    if (!table.is_unlogged && std::ranges::any_of(scopes, [&](const Scope& scope) { return scope.Takes(table); }))
      taken.push_back(table.oid);
  }
  std::vector<InspectedTable> tables = Inspect(database, taken, {address.publication, address.publication + "_inserts"},
                                               /*has_generated_columns=*/false);
  // Someone else's publication decides which tables there are.
  const bool is_foreign =
      !facts["publication"].is_null() && facts["publication"]["mark"] != MarkOfManagedPublication(address);
  std::erase_if(tables, [&](const InspectedTable& table) {
    const auto names_it = [&](const Scope& scope) { return scope.Names(ListingOf(table.definition)); };
    return is_foreign && table.definition.membership == 0 && std::ranges::none_of(scopes, names_it);
  });
  Script script;
  AddSettings(database, facts, script);
  AddGrants(database, facts, tables, script);
  AddPublication(database, facts, address, tables, script);
  return script.ToString();
}

}  // namespace meltrun::ingest::postgres
