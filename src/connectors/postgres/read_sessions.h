#pragma once

#include <condition_variable>

#include "connectors/postgres/lock_watch.h"

namespace meltrun::ingest::postgres {

// A pool of the sessions in which copies and the audit read the source. Thread-safe.
class ReadSessions {
 public:
  explicit ReadSessions(const Database& main)
      : server_(main.server()), is_standby_(main.is_standby()), locks_(server_) {}

  bool is_standby() const { return is_standby_; }

  // Calls `work` with a session that gives way: see LockWatch. `work` must leave no transaction open. Throws
  // mirror::Interrupted if the session has had to give way, or once `is_cancelled` is set.
  void Use(const std::atomic<bool>& is_cancelled, const std::function<void(Database&)>& work,
           Database::Kind kind = Database::Kind::kPlain);
  // Closes the sessions that are not in use, unless some have been used since the last call.
  void CloseIdle();

 private:
  std::unique_ptr<Database> Take(const std::atomic<bool>& is_cancelled, Database::Kind kind);

  const Server server_;
  const bool is_standby_;
  LockWatch locks_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Database>> idle_;
  int in_use_ = 0;  // Includes the sessions that are being opened.
  std::condition_variable returned_;
  std::chrono::steady_clock::time_point refused_until_;
  bool was_used_ = false;
};

}  // namespace meltrun::ingest::postgres
