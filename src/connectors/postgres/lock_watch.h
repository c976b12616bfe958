#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "connectors/postgres/database.h"

namespace meltrun::ingest::postgres {

// Makes meltrun's reads give way. A read holds a lock that DDL must wait for, and every later statement on the table
// waits behind that DDL. So five times a second, this ends any watched session that a statement is waiting for.
//
// It has a thread and a session of its own. Cancelling the read would not do, as the server does not notice that while
// it waits to send rows. Thread-safe.
class LockWatch {
 public:
  // A session is watched for as long as this lives.
  struct Watched {
    // Whether the session has been ended, or must end because it cannot be watched any more.
    std::atomic<bool> must_give_way = false;
  };

  explicit LockWatch(Server server) : server_(std::move(server)) {}

  // `backend_pid` is that of a session of the same user. Throws if the server cannot be reached.
  std::shared_ptr<const Watched> Watch(int backend_pid);
  // Opens the watch's own session, which Watch would do otherwise.
  void Connect();

 private:
  void Look();

  const Server server_;
  std::mutex mutex_;
  std::optional<Database> database_;  // It is closed while there is nothing to watch.
  std::map<int, std::weak_ptr<Watched>> watched_;
  int idle_looks_ = 0;
  std::jthread thread_;
};

}  // namespace meltrun::ingest::postgres
