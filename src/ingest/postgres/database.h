#pragma once

#include <optional>
#include <string>

#include "ingest/postgres/position.h"
#include "ingest/postgres/shape.h"
#include "net/postgres.h"

namespace meltrun::ingest::postgres {

struct Slot {
  bool is_ours = false;  // Whether it decodes this database with pgoutput.
  bool is_active = false;
  bool is_lost = false;
  Lsn confirmed = 0;
  Lsn retained_from = 0;
};

// A session with the source, set to print values in the forms that ValueWriter reads. Behind a connection pooler,
// which may give the server's session to another client after any transaction, no setting outlasts a transaction.
class Database {
 public:
  using Values = net::PostgresConnection::Values;
  enum class Kind { kPlain, kReplication };

  // Only if no server answers is a failure to connect an outage.
  Database(const std::string& url, Kind kind = Kind::kPlain);

  net::PostgresConnection& connection() { return connection_; }
  int version() const { return connection_.server_version() / 10'000; }
  const std::string& name() const { return name_; }
  const std::string& user() const { return user_; }
  bool is_pooled() const { return is_pooled_; }

  std::vector<Values> Execute(const std::string& statement, const Values& parameters = {});
  // The first column of the first row, which is JSON. Null if there is no row.
  Json Ask(const std::string& query, const Values& parameters = {});

  // Ends any transaction, and begins one that sees the database as it is now.
  void Freeze();

  // Throws with the statement that would make it so.
  void RequireLogicalLog();
  // Throws if the server could take this session for a synchronous standby, whose commits it would wait for.
  void RequireNotAwaited();
  Moment Now();
  // The same once what has been committed is in the log, which takes a while with synchronous_commit off.
  Moment Settled(Clock& clock);
  bool IsEmpty(Oid table);

  std::optional<Slot> FindSlot(const std::string& slot);
  // As the server may not have noticed yet that its last reader has gone. Throws an outage if it stays active.
  std::optional<Slot> AwaitIdleSlot(const std::string& slot, Clock& clock, Millis patience);
  void DropSlot(const std::string& slot);

 private:
  void Begin(std::string_view mode);

  net::PostgresConnection connection_;
  bool is_pooled_ = false;
  std::string name_;
  std::string user_;
};

}  // namespace meltrun::ingest::postgres
