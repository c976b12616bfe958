#pragma once

#include "ingest/postgres/database.h"

namespace meltrun::ingest::postgres {

// A transaction that sees the database as it was at one place in the log. That takes a temporary slot.
class Snapshot {
 public:
  // It waits for the transactions that are running to end.
  explicit Snapshot(Database& replication);

  Lsn lsn() const { return lsn_; }
  // Against DDL, which a snapshot does not hide. False if some table has gone or been rewritten already.
  bool Lock(const std::vector<const Shape*>& tables);
  // Unless `lasting_slot` is empty, it leaves a slot of that name which starts here.
  void End(const std::string& lasting_slot);

 private:
  std::vector<Database::Values> MakeSlot(const std::string& statement);

  Database& database_;
  const std::string slot_;
  Lsn lsn_ = 0;
};

}  // namespace meltrun::ingest::postgres
