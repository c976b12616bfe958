#pragma once

#include "service/bookkeeper.h"
#include "service/queries/worker_pool.h"

namespace meltrun::service {

// The memory that one query may take.
struct QueryMemory {
  int64_t bytes = 0;
  std::string option;  // The option that sets it, like "--sql-memory".
};

// Runs one client's queries in the pool's workers, and charges them to the ledger.
//
// It holds a worker only while a query computes. An open result or a transaction that waits for its client stays in
// its worker's memory, and leaves the worker free for others.
class QuerySession final : public pgwire::Backend {
 public:
  // What the console gets for a query.
  struct Table {
    Json result;  // As ConsoleTable gives it, with "notices".
    Usage usage;
  };

  QuerySession(WorkerPool& pool, Bookkeeper& bookkeeper, QueryMemory memory)
      : pool_(pool), bookkeeper_(bookkeeper), memory_(std::move(memory)) {}
  QuerySession(const QuerySession&) = delete;
  ~QuerySession() override { Yield(); }

  pgwire::Reply Describe(const pgwire::Query& query, const Check& check) override;
  pgwire::Reply Open(const pgwire::Query& query, const Check& check) override;
  pgwire::Reply Fetch(int64_t cursor, const Check& check) override;
  void Yield() override;
  void Close(int64_t cursor) override;
  void EndTransaction() override;

  // Runs statements of DuckDB's dialect.
  Table Tabulate(const std::string& text, int64_t rows_max, const Check& check);

 private:
  // Whom a query's usage is charged to.
  struct Payer {
    Account account;
    std::string client;
  };
  struct Cursor {
    WorkerPtr worker;
    Payer payer;
  };

  pgwire::Reply Start(Job::Kind kind, const pgwire::Query& query, const Check& check);
  JobResult Run(Job job, const WorkerPtr& wanted, const Payer& payer, const Check& check);

  WorkerPool& pool_;
  Bookkeeper& bookkeeper_;
  const QueryMemory memory_;
  WorkerPtr lent_;  // The worker that this session has to itself for now, if any.
  std::chrono::steady_clock::time_point turn_end_;
  std::map<int64_t, Cursor> cursors_;
  int64_t transaction_id_ = 0;    // The open transaction's number among those of all sessions.
  WorkerPtr transaction_worker_;  // Null until the transaction has read a table.
};

}  // namespace meltrun::service
