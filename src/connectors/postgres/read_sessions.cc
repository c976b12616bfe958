#include "connectors/postgres/read_sessions.h"

#include <absl/cleanup/cleanup.h>

#include "connectors/mirror/source_table.h"

namespace meltrun::ingest::postgres {
namespace {

mirror::Interrupted GaveWay() {
  return mirror::Interrupted("its copy keeps giving way to statements that need a lock on it",
                             "It goes on by itself once those have ended.");
}

}  // namespace

// While the server refuses more connections, the reads take turns with those that there are.
std::unique_ptr<Database> ReadSessions::Take(const std::atomic<bool>& is_cancelled, Database::Kind kind) {
  locks_.Connect();  // First, since no session may be used without it.
  std::unique_lock lock(mutex_);
  while (!is_cancelled) {
    if (kind == Database::Kind::kPlain && !idle_.empty()) {
      std::unique_ptr<Database> database = std::move(idle_.back());
      idle_.pop_back();
      ++in_use_;
      return database;
    }
    if (in_use_ > 0 && std::chrono::steady_clock::now() < refused_until_) {
      returned_.wait_for(lock, Millis(100));
      continue;
    }
    ++in_use_;
    lock.unlock();
    try {
      auto database = std::make_unique<Database>(server_, kind);
      database->EndIfAbandoned();
      return database;
    } catch (const Error&) {
      lock.lock();
      if (--in_use_ == 0) throw;
      refused_until_ = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    }
  }
  throw GaveWay();
}

// A session whose work has thrown is closed, which ends its transaction.
void ReadSessions::Use(const std::atomic<bool>& is_cancelled, const std::function<void(Database&)>& work,
                       Database::Kind kind) {
  std::unique_ptr<Database> database = Take(is_cancelled, kind);
  bool is_reusable = false;
  const absl::Cleanup give_back = [&] {
    const std::scoped_lock lock(mutex_);
    if (is_reusable) idle_.push_back(std::move(database));
    was_used_ = true;
    --in_use_;
    returned_.notify_one();
  };
  const auto watched = locks_.Watch(database->connection().backend_pid());
  database->connection().while_waiting = [&] {
    if (is_cancelled || watched->must_give_way) throw GaveWay();
  };
  try {
    work(*database);
  } catch (const Error&) {
    if (watched->must_give_way) throw GaveWay();
    throw;
  }
  database->connection().while_waiting = nullptr;
  is_reusable = kind == Database::Kind::kPlain && !watched->must_give_way;
}

void ReadSessions::CloseIdle() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(was_used_, false)) idle_.clear();
}

}  // namespace meltrun::ingest::postgres
