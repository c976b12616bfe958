#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "cost/ledger.h"
#include "service/budget.h"

namespace meltrun::service {

// Keeps the cost ledger for one process. It reads the process's meters every few seconds, and writes what was used to
// the ledger table now and then and at its own end. A process has at most one. No failure of it stops any other work.
class Bookkeeper {
 public:
  // When the ledger table is written.
  enum class Writes {
    kNever,
    kWithOthers,  // A short process that has committed nothing leaves the warehouse untouched.
    kAlways,
  };

  // What was used between two readings.
  struct Reading {
    int64_t time_ms = 0;
    int64_t elapsed_ms = 0;
    int64_t resident_bytes = 0;
    Usage usage;
    std::map<std::string, int64_t> records_of_pipeline;
  };

  // The account of a query. Its name has none of the query's literals.
  static Account AccountOf(const std::string& query);

  // `host` is charged with the process's overhead. Give it if all the work is for one account.
  Bookkeeper(const table::Environment& environment, Writes writes, std::function<void(const std::string&)> notify,
             Account host = {});
  ~Bookkeeper();

  // Says that a pipeline runs from now on, and records the settings that advice looks at.
  void Describe(const ingest::PipelineDefinition& pipeline);
  void NoteEnd(const std::string& pipeline);
  // Adds the usage of a query that a worker process has run. `client` becomes the owner of its ledger entry.
  void Charge(const Account& account, const std::string& client, const Usage& usage);

  // The usage of each account since the process started, with all queries as one account.
  std::map<Account, Usage> Totals() const;
  // What a pipeline has cost up to this moment, with the upkeep of its tables and an equal share of the overhead.
  Budget::Spending SpendingOf(const std::string& pipeline, const cost::Prices& prices);
  // The readings of the last ten minutes, oldest first.
  std::deque<Reading> Readings() const;
  // The ledger's entries of the last 30 days, and this process's that are not written yet.
  std::vector<cost::LedgerEntry> Entries();

 private:
  // What a pipeline's ledger entries say about it.
  struct Label {
    std::string owner;
    cost::Settings settings;
    bool is_running = true;
    int64_t running_ms = 0;
  };

  void Work(const std::stop_token& stop);
  void Read();
  void Book(const Account& account, const std::string& client, const Usage& usage);
  std::vector<cost::LedgerEntry> Unwritten() const;
  std::map<std::string, table::Footprint> Footprints() const;  // Of the tables that this process has changed.
  void Write();
  void Forget(const std::vector<cost::LedgerEntry>& written);

  const table::Environment& environment_;
  const Writes writes_;
  const std::function<void(const std::string&)> notify_;
  const Account host_;

  mutable std::mutex mutex_;
  std::map<std::string, Label> labels_;
  std::map<std::pair<Account, std::string>, Usage> unwritten_;  // By account and, for a query, by client.
  std::map<Account, Usage> totals_;
  std::map<std::string, table::Footprint> footprints_;  // As last written to the ledger, by table.
  std::deque<Reading> readings_;
  int64_t read_ms_;
  int64_t written_ms_;
  const int64_t started_ms_ = read_ms_;

  std::mutex ledger_mutex_;  // Is locked before `mutex_`.
  std::optional<catalog::TableVersion> stored_version_;
  std::vector<cost::LedgerEntry> stored_;
  bool has_written_ = false;
  std::jthread thread_;
};

}  // namespace meltrun::service
