#include "connectors/postgres/database.h"

#include "base/meter.h"

namespace meltrun::ingest::postgres {
namespace {

// Settings that an older server lacks are skipped. The argument says whether they end with the transaction.
constexpr const char* kSettings = R"(
SELECT pg_catalog.set_config(name, value, {})
FROM pg_catalog.pg_settings JOIN (VALUES
  ('search_path', ''), ('client_encoding', 'UTF8'), ('DateStyle', 'ISO'), ('TimeZone', 'UTC'),
  ('IntervalStyle', 'postgres'), ('extra_float_digits', '3'), ('bytea_output', 'hex'), ('row_security', 'off'),
  ('standard_conforming_strings', 'on'), ('default_transaction_isolation', 'read committed'), ('jit', 'off'),
  ('synchronize_seqscans', 'off'), ('max_parallel_workers_per_gather', '0'),
  ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),
  ('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0')) wanted (name, value) USING (name))";

net::PostgresConnection OpenSource(const std::string& url, Database::Kind kind) try {
  return net::PostgresConnection({url,
                                  {{"replication", kind == Database::Kind::kPlain ? "" : "database"},
                                   {"target_session_attrs", net::HasSeveralHosts(url) ? "primary" : ""}},
                                  "source"});
} catch (const Error& error) {
  const std::string_view reason = error.what();
  if (reason.contains("max_wal_senders"))
    throw error.As(ErrorKind::kOutage)
        .With(Remedy::Advice("Allow more: ALTER SYSTEM SET max_wal_senders = 20; and restart the server."));
  if (reason.contains("too many") || reason.contains("connection slots"))
    throw error.As(ErrorKind::kOutage)
        .With(Remedy::Advice("Raise max_connections or the CONNECTION LIMIT. A mirror needs three to copy a table."));
  const bool is_busy = reason.contains("the database system is") || reason.contains("Connection refused") ||
                       reason.contains("closed the connection") || reason.contains("hot standby mode") ||
                       reason.contains("read-only");
  if (is_busy || !net::PostgresAnswers(url))
    throw error.As(ErrorKind::kOutage).With(Remedy::Advice("Check the address, and that the server is up."));
  if (kind == Database::Kind::kPlain)
    throw error.As(ErrorKind::kFailed).With(Remedy::Advice("Check the user, the password and the database's name."));
  throw error.As(ErrorKind::kFailed);
}

}  // namespace

Database::Database(const Server& server, Kind kind) : connection_(OpenSource(server.url, kind)) {
  if (version() < 13) throw Error(fmt::format("the source is PostgreSQL {}, and meltrun needs 13 or later", version()));
  // Only a real replication session knows this command, and no pooler shares one among clients.
  if (kind == Kind::kReplication) Execute("IDENTIFY_SYSTEM");
  const Values row = Execute(R"(SELECT pg_catalog.pg_backend_pid(), pg_catalog.current_database(), current_user,
      pg_catalog.pg_is_in_recovery(), extract(epoch FROM pg_catalog.pg_postmaster_start_time())::numeric(20, 3))")
                         .at(0);
  is_pooled_ = kind == Kind::kPlain && row[0] != std::to_string(connection_.backend_pid());
  name_ = row[1].value_or("");
  user_ = row[2].value_or("");
  is_standby_ = row[3] == "t";
  server_ = {server.start_time.empty() ? connection_.PinnedUrl() : server.url, row[4].value_or("")};
  if (!server.start_time.empty() && server.start_time != server_.start_time)
    throw Error("the source has restarted, or its address has led to another server",
                "The address must lead to one server at a time.", ErrorKind::kOutage);
  if (!is_pooled_) Execute(fmt::format(kSettings, false));
}

std::vector<Database::Values> Database::Execute(const std::string& statement, const Values& parameters) {
  Count(Counter::kDatabaseRequests);
  if (!is_pooled_ || !connection_.is_idle()) return connection_.Execute(statement, parameters).rows;
  BeginTransaction("ISOLATION LEVEL READ COMMITTED");
  try {
    std::vector<Values> rows = connection_.Execute(statement, parameters).rows;
    connection_.Execute("COMMIT");
    return rows;
  } catch (const net::PostgresError&) {
    if (connection_.is_open()) connection_.Execute("ROLLBACK");
    throw;
  }
}

void Database::BeginTransaction(std::string_view mode) {
  connection_.Execute(fmt::format("BEGIN {};{}", mode, is_pooled_ ? fmt::format(kSettings, true) : ""));
}

// Only servers on Linux are sure to accept the first setting. It takes effect with the next statement.
void Database::EndIfAbandoned() {
  if (is_pooled_) return;
  Execute(R"(SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES
      ('client_connection_check_interval', CASE WHEN version() ~ 'linux' THEN '200ms' ELSE '0' END),
      ('tcp_keepalives_idle', '5s'), ('tcp_keepalives_interval', '5s'), ('tcp_user_timeout', '1min'),
      ('idle_in_transaction_session_timeout', '1min')) wanted (name, value) USING (name); SELECT)");
}

void Database::Freeze() {
  if (!connection_.is_idle()) connection_.Execute("ROLLBACK");
  BeginTransaction("READ ONLY ISOLATION LEVEL REPEATABLE READ");
}

Json Database::QueryJson(const std::string& query, const Values& parameters) {
  const std::vector<Values> rows = Execute(query, parameters);
  return rows.empty() ? Json() : ParseJson(rows[0][0].value_or("null"));
}

void Database::RequireLogicalLog() {
  const std::string level = QueryJson("SELECT to_json(current_setting('wal_level'))");
  if (level != "logical")
    throw Error(fmt::format("the source's wal_level is {}, so its log does not say which rows change", level),
                "Run ALTER SYSTEM SET wal_level = logical; and restart the server.");
  if (is_standby_ && version() < 16)
    throw Error(
        fmt::format("the source is a standby, and PostgreSQL {} can send changes only from a primary", version()),
        "Use the primary's address.", ErrorKind::kOutage);
  if (is_standby_ && QueryJson("SELECT to_json(current_setting('hot_standby_feedback'))") != "on")
    throw Error("the source is a standby without hot_standby_feedback, so a vacuum on its primary would end the slot",
                "On the standby, run ALTER SYSTEM SET hot_standby_feedback = on; SELECT pg_reload_conf();",
                ErrorKind::kOutage);
}

std::optional<std::string> Database::NamesThatAwaitSession() {
  const Json names = QueryJson(R"(SELECT to_json(names) FROM current_setting('synchronous_standby_names') names
      WHERE regexp_split_to_array(lower(names), '[\s",()]+')
        && ARRAY['*', nullif(lower(current_setting('application_name')), '')])");
  return names.is_null() || is_standby_ ? std::nullopt : std::optional(names.dump());
}

void Database::RequireNotAwaited() {
  const std::optional<std::string> names = NamesThatAwaitSession();
  if (!names) return;
  throw Error(
      fmt::format("synchronous_standby_names is {}, so the source's commits could wait for meltrun's", *names),
      "Name only the real standbys: ALTER SYSTEM SET synchronous_standby_names = 'NAME'; SELECT pg_reload_conf();",
      ErrorKind::kOutage);
}

WalPosition Database::Now() {
  const Json now = QueryJson(R"(SELECT json_build_array(pg_snapshot_xmax(pg_current_snapshot())::text::bigint,
      CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END))");
  return {ParseLsn(now[1]), now[0]};
}

WalPosition Database::Settled(Clock& clock) {
  const int64_t deadline_ms = clock.NowMs() + 600;  // Three times the usual wal_writer_delay.
  const Lsn written = ParseLsn(
      QueryJson("SELECT to_json(CASE WHEN pg_is_in_recovery() THEN '0/0' ELSE pg_current_wal_insert_lsn() END)"));
  while (Now().lsn < written && clock.NowMs() < deadline_ms) clock.Sleep(Millis(20));
  return Now();
}

// A transaction may be visible before its commit is flushed, and the rest of the log may stay unflushed for many
// seconds. Taking a transaction id makes this statement write a commit record, which is flushed soon with all before
// it.
Lsn Database::VisibleEnd() {
  return ParseLsn(QueryJson(R"(SELECT to_json(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE (
      SELECT written FROM pg_current_wal_insert_lsn() written
      WHERE CASE WHEN written > pg_current_wal_flush_lsn() THEN pg_current_xact_id() IS NOT NULL ELSE true END) END))"));
}

std::optional<int64_t> Database::SlotBytesMax() {
  const int64_t bytes = QueryJson("SELECT pg_size_bytes(current_setting('max_slot_wal_keep_size'))");
  return bytes < 0 ? std::nullopt : std::optional(bytes);
}

// Every change of a catalog row gives it another xmin. Temporary tables are left out, as some applications keep making
// them.
Json Database::CatalogFingerprint() {
  return QueryJson(
      fmt::format(R"(WITH own AS (SELECT oid, xmin FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't')
      SELECT json_build_array(count(*), sum(xmin::text::bigint)) FROM (SELECT xmin FROM own
        UNION ALL SELECT xmin FROM pg_attribute WHERE attnum > 0 AND attrelid IN (SELECT oid FROM own)
        UNION ALL SELECT xmin FROM pg_index WHERE indrelid IN (SELECT oid FROM own)
        UNION ALL SELECT xmin FROM pg_type WHERE oid >= 16384 AND typrelid = 0 AND typelem = 0
        UNION ALL SELECT xmin FROM pg_enum UNION ALL SELECT xmin FROM pg_inherits
        UNION ALL SELECT xmin FROM pg_namespace UNION ALL SELECT xmin FROM pg_publication
        UNION ALL SELECT xmin FROM pg_publication_rel {}) versions)",
                  version() >= 15 ? "UNION ALL SELECT xmin FROM pg_publication_namespace" : ""));
}

bool Database::IsEmpty(Oid table) { return QueryJson(fmt::format("SELECT pg_relation_size({})", table)) == 0; }

std::optional<Slot> Database::FindSlot(const std::string& slot) {
  const Json found =
      QueryJson(R"(SELECT json_build_array(coalesce(plugin = 'pgoutput' AND database = current_database(), false),
      active, coalesce(wal_status = 'lost' OR (to_json(s)->>'conflicting')::bool, false), coalesce(confirmed_flush_lsn, '0/0'),
      coalesce(restart_lsn, '0/0'), (to_json(s)->>'failover')::bool IS TRUE, (to_json(s)->>'synced')::bool IS TRUE)
      FROM pg_replication_slots s WHERE slot_name = $1)",
                {slot});
  if (found.is_null()) return std::nullopt;
  return Slot{found[0], found[1], found[2], ParseLsn(found[3]), ParseLsn(found[4]), found[5], found[6]};
}

std::optional<Slot> Database::AwaitIdleSlot(const std::string& slot, Clock& clock, Millis patience) {
  for (const int64_t deadline_ms = clock.NowMs() + patience.count(); clock.NowMs() < deadline_ms;
       clock.Sleep(Millis(50))) {
    const std::optional<Slot> found = FindSlot(slot);
    if (!found || !found->is_active) return found;
  }
  throw Error(fmt::format("another process is reading the slot {}", slot),
              "Stop that one first. A second mirror of the database needs a --slot of its own.", ErrorKind::kOutage);
}

Lsn CreateSlot(Database& replication, const std::string& arguments) try {
  return ParseLsn(replication.Execute("CREATE_REPLICATION_SLOT " + arguments).at(0)[1].value_or(""));
} catch (const net::PostgresError& error) {
  if (error.state == "42710") throw error.As(ErrorKind::kOutage);  // Another process was first.
  if (error.state != "53400") throw;
  throw error.With(Remedy::Advice(
      "Drop the slots that are unused, or run ALTER SYSTEM SET max_replication_slots = 20; and restart the server."));
}

void Database::DropSlot(const std::string& slot) { Execute("SELECT pg_drop_replication_slot($1)", {slot}); }

}  // namespace meltrun::ingest::postgres
