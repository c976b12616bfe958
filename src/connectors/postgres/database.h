#pragma once

#include <optional>
#include <string>

#include "connectors/postgres/position.h"
#include "connectors/postgres/table_definition.h"
#include "net/postgres.h"

namespace meltrun::ingest::postgres {

// The state of a replication slot, from pg_replication_slots.
struct Slot {
  bool is_ours = false;       // Whether it decodes this database with pgoutput.
  bool is_active = false;     // Whether some process is reading it.
  bool is_lost = false;       // Whether the server has invalidated it, as by removing WAL that it needs.
  Lsn confirmed = 0;          // confirmed_flush_lsn: transactions before this are not sent again.
  Lsn retained_from = 0;      // restart_lsn: the server keeps the WAL from here on.
  bool has_failover = false;  // Whether standbys may keep a copy of it.
  bool is_synced = false;     // Whether it is such a copy.
};

// One run of one server. An address may lead to several, as after a failover, and all sessions of an attempt must be
// with the same.
struct Server {
  std::string url;
  std::string start_time;  // Empty for whichever server the URL leads to.
};

// A session with the source PostgreSQL database, configured to print values in the forms that ValueWriter parses.
//
// A connection pooler may give the server's session to another client after any transaction. So behind a pooler, the
// settings are applied within each transaction, and end with it.
class Database {
 public:
  using Values = net::PostgresConnection::Values;
  enum class Kind { kPlain, kReplication };

  // Connects. A failure is ErrorKind::kOutage if the server is unreachable or busy, and not if it refuses the login.
  // Of several hosts it takes the primary, unless the URL has target_session_attrs.
  explicit Database(const Server& server, Kind kind = Kind::kPlain);

  net::PostgresConnection& connection() { return connection_; }
  // The server's major version.
  int version() const { return connection_.server_version() / 10'000; }
  const std::string& name() const { return name_; }
  const std::string& user() const { return user_; }
  bool is_pooled() const { return is_pooled_; }
  // Has the server end the session if this process dies, or takes nothing for a minute within a transaction.
  void EndIfAbandoned();
  const Server& server() const { return server_; }
  // Whether the server was a standby when the session began.
  bool is_standby() const { return is_standby_; }

  // Runs a statement, and returns its rows as text.
  std::vector<Values> Execute(const std::string& statement, const Values& parameters = {});
  // Runs a query, and parses the first column of its first row as JSON. Returns null if there is no row.
  Json QueryJson(const std::string& query, const Values& parameters = {});

  // Rolls back any open transaction, and begins a read-only one with a snapshot of the database.
  void Freeze();

  // Throws unless wal_level is logical, and a standby keeps what a slot on it needs.
  void RequireLogicalLog();
  // Throws if the server could take this session for a synchronous standby, and so make its own commits wait for it.
  void RequireNotAwaited();
  // The value of synchronous_standby_names, if RequireNotAwaited would throw.
  std::optional<std::string> NamesThatAwaitSession();
  // Returns how far the server has flushed its WAL, or on a standby, replayed it.
  WalPosition Now();
  // Like Now, but first waits briefly until all commits so far are flushed, which takes a while with synchronous_commit
  // off.
  WalPosition Settled(Clock& clock);
  // Returns an LSN that is past the commit of every transaction that is visible now, and that a stream will soon reach.
  // The session must not be in a transaction.
  Lsn VisibleEnd();
  // How much WAL the server keeps for a slot at most. Nothing if it has no limit.
  std::optional<int64_t> SlotBytesMax();
  // A value that changes with any table, column, key, type or publication. It is much cheaper than inspecting them.
  Json CatalogFingerprint();
  // Whether the table's file has a size of zero.
  bool IsEmpty(Oid table);

  std::optional<Slot> FindSlot(const std::string& slot);
  // Like FindSlot, but waits while the slot is active, since the server may not have noticed yet that its last reader
  // has gone. Throws ErrorKind::kOutage if the slot is still active after `patience`.
  std::optional<Slot> AwaitIdleSlot(const std::string& slot, Clock& clock, Millis patience);
  void DropSlot(const std::string& slot);

 private:
  void BeginTransaction(std::string_view mode);

  net::PostgresConnection connection_;
  bool is_pooled_ = false;
  bool is_standby_ = false;
  Server server_;
  std::string name_;
  std::string user_;
};

// Runs CREATE_REPLICATION_SLOT with `arguments` in a replication session, and returns where the slot starts. That waits
// for the server's open transactions to end.
Lsn CreateSlot(Database& replication, const std::string& arguments);

}  // namespace meltrun::ingest::postgres
