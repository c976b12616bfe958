#pragma once

#include <set>

#include "connectors/mirror/source_table.h"
#include "connectors/postgres/database.h"

// Relates what a query sees to the transactions of the replication stream.
namespace meltrun::ingest::postgres {

// Returns a test of whether a snapshot sees a transaction, given the text of pg_current_snapshot() on a primary. The
// stream has only the low 32 bits of a transaction's id.
std::function<bool(const mirror::Transaction&)> SeenBySnapshot(const std::string& snapshot);
// A test that passes the transactions which commit before `lsn`.
std::function<bool(const mirror::Transaction&)> CommitsBefore(Lsn lsn);
// A test that passes only transactions which a statement that starts now would see.
std::function<bool(const mirror::Transaction&)> SeenNow(Database& database);

// Waits, without blocking, for the transactions that have written to a table so far. A standby cannot tell which those
// are, and waits for all.
class WriterBarrier {
 public:
  explicit WriterBarrier(const TableDefinition& table);

  // Whether the transactions have ended that were open at the first call.
  bool IsPassed(Database& database);

 private:
  std::string oids_;
  std::optional<std::set<std::string>> open_;  // Their virtual ids.
  std::optional<int64_t> next_xid_;
};

// Releases of PostgreSQL before May 2025 have a fault. If they decode a transaction that wrote to a table before that
// was published, and committed after, they take the table for unpublished for the rest of the session.
bool LosesNewlyPublishedTables(Database& database);

}  // namespace meltrun::ingest::postgres
