#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>

#include "base/meter.h"
#include "optimize/optimizer.h"

namespace meltrun::service {

// An optimizer group: threads and memory that several tables share for optimizing and cleaning. Jobs are admitted one
// by one, so a table waits for at most one job of another table, or a few seconds of a long job. Safe for concurrent
// use.
class Group {
 public:
  // Which waiting table gets the next free thread.
  enum class Order {
    kQuota,     // The table that has recently used the least of its quota.
    kBalanced,  // The table that has waited longest.
  };
  struct Options {
    std::string name;
    int threads = 1;
    int64_t memory_bytes = 0;
    Order order = Order::kQuota;
    // If set, tasks run on that engine, and the group's threads wait for them.
    std::shared_ptr<optimize::Executor> executor;
  };

  // The progress of one run of the optimizer on one table.
  struct Pass {
    std::string table;
    bool is_asked_for = false;  // Whether a user has requested it.
    int64_t started_ms = 0;
    int64_t rows_read = 0;
    int64_t rows_total = 0;
    std::stop_source cancel;
  };

  Group(const table::Environment& shared, Options options);

  // The process's environment, limited to this group's threads and memory.
  const table::Environment& environment() const { return environment_; }
  const Options& options() const { return options_; }
  // The account that is charged for this group's work on `table`.
  Account AccountOf(const catalog::TableName& table) const {
    return {Account::kOptimizer, options_.name, table.ToString()};
  }

  // Optimizes the table, with each job admitted as by Run. Returns nothing if the pass was cancelled.
  std::optional<optimize::PassReport> Optimize(table::Table& table, double quota, optimize::Options options);
  // Cancels the table's passes. Returns false if it has none under way.
  bool Cancel(const std::string& table) const;
  // The passes under way that have found rows to read, or that a user has requested.
  std::vector<Pass> passes() const;

  // Runs `job` on the calling thread, once the group has a thread to spare and it is the table's turn. Throws if `stop`
  // comes first. `quota` is the table's fraction of the group's threads or, above 1, a number of threads. A table
  // exceeds its quota only while no other table waits within its own.
  void Run(const std::string& table, double quota, const std::stop_token& stop, const optimize::Job& job);

  // Counts past work, such as an earlier process's, against the table's quota.
  void Charge(const std::string& table, int64_t time_ms, int64_t work_ms);
  // The numbers of jobs that are running and that are waiting for their turn.
  int running() const;
  size_t waiting() const;

 private:
  // One table's quota, and how much of it the table uses.
  struct Share {
    double quota_threads = 0;
    int running = 0;
    double recent_ms = 0;  // Time spent working, with exponential decay.
    int64_t last_turn = 0;
  };
  // A job that waits for its turn, or has it.
  struct Waiter {
    Share* share;
    bool starts_long_job = false;
    bool is_admitted = false;
  };

  // Waits for the waiter's turn, and releases `lock`. If it throws, `lock` is still held.
  void Enter(Waiter& waiter, std::unique_lock<std::mutex>& lock, const std::stop_token& stop);
  void Leave(Waiter& waiter);
  void UpdateShares();
  // Gives each free thread to the waiter that comes first.
  void Admit();

  const Options options_;
  ThreadPool pool_;
  const table::Environment environment_;

  mutable std::mutex mutex_;
  std::condition_variable_any admitted_;
  std::map<std::string, Share> shares_;
  std::list<Waiter*> waiters_;
  std::list<Pass> passes_;
  int running_ = 0;
  int long_jobs_ = 0;  // Long jobs that have started and not ended.
  int64_t turns_ = 0;
  int64_t updated_ms_;
};

}  // namespace meltrun::service
