#pragma once

#include <mutex>
#include <thread>

#include "connectors/postgres/database.h"
#include "connectors/postgres/pgoutput.h"

namespace meltrun::ingest::postgres {

// Reads a replication slot's transactions, whole and in commit order. A background thread sends status updates, without
// which the server would disconnect while meltrun is busy with a long commit.
class ReplicationStream {
 public:
  // Begins replication at `from`. If the slot has been confirmed past `from`, the server silently starts there instead.
  //
  // The session must not have read any table. Otherwise the server would decode old rows by the definitions that it has
  // cached, and may crash.
  ReplicationStream(Database& replication, const std::string& slot, const std::vector<std::string>& publications,
                    Lsn from);

  // Returns a message that is valid until the next call. If none is ready, it waits up to `patience` for input, and
  // returns std::monostate.
  Message Next(Millis patience);
  // Lets the server discard the WAL before `lsn`.
  void Acknowledge(Lsn lsn);
  // Ends replication, and waits briefly for the server to record the acknowledged LSN and release the slot.
  void Close();

 private:
  void SendStatus();

  Database& database_;
  std::mutex mutex_;  // Guards the connection and `acknowledged_`.
  Lsn acknowledged_ = 0;
  std::jthread heartbeat_;
};

}  // namespace meltrun::ingest::postgres
