#pragma once

#include "connectors/postgres/database.h"

namespace meltrun::ingest::postgres {

// A transaction that sees the database exactly as it was at one LSN, so that a copy and the replication stream meet
// without a gap or an overlap. It gets its snapshot by creating a temporary replication slot.
class ExportedSnapshot {
 public:
  // Begins the transaction in `replication`. This waits for all running transactions to end.
  explicit ExportedSnapshot(Database& replication);

  Lsn lsn() const { return lsn_; }
  // Locks `tables` against DDL, which a snapshot does not hide. Returns false if some table has already been dropped or
  // rewritten.
  bool Lock(const std::vector<const TableDefinition*>& tables);
  // Ends the transaction and drops the temporary slot. Unless `permanent_slot` is empty, it first creates a slot of
  // that name, which starts at lsn().
  void End(const std::string& permanent_slot);

 private:
  std::vector<Database::Values> MakeSlot(const std::string& statement);

  Database& database_;
  const std::string slot_;
  Lsn lsn_ = 0;
};

}  // namespace meltrun::ingest::postgres
