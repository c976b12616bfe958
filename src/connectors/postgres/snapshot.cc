#include "connectors/postgres/snapshot.h"

#include <fmt/ranges.h>

#include <ranges>

#include "base/random.h"

namespace meltrun::ingest::postgres {

ExportedSnapshot::ExportedSnapshot(Database& replication)
    : database_(replication), slot_(fmt::format("meltrun_copy_{:x}", RandomPositiveInt64())) {
  database_.Execute("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ");
  lsn_ = ParseLsn(MakeSlot(fmt::format("CREATE_REPLICATION_SLOT {} TEMPORARY LOGICAL pgoutput USE_SNAPSHOT", slot_))
                      .at(0)[1]
                      .value_or(""));
}

bool ExportedSnapshot::Lock(const std::vector<const TableDefinition*>& tables) try {
  database_.Execute(fmt::format("LOCK {} IN ACCESS SHARE MODE",
                                fmt::join(tables | std::views::transform(&TableDefinition::Source), ", ")));
  const std::string rewritten =
      fmt::format("SELECT count(*) FROM pg_class WHERE oid IN ({}) AND relfilenode <> pg_relation_filenode(oid)",
                  fmt::join(tables | std::views::transform(&TableDefinition::oid), ", "));
  return database_.QueryJson(rewritten) == 0;
} catch (const net::PostgresError& error) {
  if (error.state != "42P01" && error.state != "3F000") throw;
  return false;
}

void ExportedSnapshot::End(const std::string& permanent_slot) {
  database_.Execute("COMMIT");
  if (!permanent_slot.empty())
    MakeSlot(fmt::format("SELECT pg_copy_logical_replication_slot('{}', '{}', false)", slot_, permanent_slot));
  database_.Execute("DROP_REPLICATION_SLOT " + slot_);
}

std::vector<Database::Values> ExportedSnapshot::MakeSlot(const std::string& statement) try {
  return database_.Execute(statement);
} catch (const net::PostgresError& error) {
  if (error.state == "42710") throw error.As(ErrorKind::kOutage);  // Another process was first.
  if (error.state != "53400") throw;
  throw error.With(Remedy::Advice(
      "A pipeline needs one slot, and a second while it copies. Drop those that are unused, or run ALTER "
      "SYSTEM SET max_replication_slots = 20; and restart the server."));
}

}  // namespace meltrun::ingest::postgres
