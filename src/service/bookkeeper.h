#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "cost/ledger.h"
#include "ingest/runner.h"

namespace meltrun::service {

// Reads the process's meters every few seconds, and writes them to the ledger now and then and at its end. A process
// has at most one. No failure of it stops any other work.
class Bookkeeper {
 public:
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

  // `host` pays for the process itself, if all that it does is for one account.
  Bookkeeper(const table::Environment& environment, Writes writes, std::function<void(const std::string&)> notify,
             Account host = {});
  ~Bookkeeper();

  // Says that it runs from now on.
  void Describe(const ingest::PipelineDefinition& pipeline);
  void NoteEnd(const std::string& pipeline);
  // For work that another process did.
  void Charge(const Account& account, const Usage& usage);

  // Since the start, with all queries as one.
  std::map<Account, Usage> Totals() const;
  // Of the last ten minutes, oldest first.
  std::deque<Reading> Readings() const;
  // The ledger's of the last 30 days, and those that are not written yet.
  std::vector<cost::Entry> Entries();

 private:
  struct Label {
    std::string owner;
    cost::Settings settings;
    bool is_running = true;
    int64_t running_ms = 0;
  };

  void Work(const std::stop_token& stop);
  void Read();
  void Book(const Account& account, const Usage& usage);
  std::vector<cost::Entry> Unwritten() const;
  std::map<std::string, table::Footprint> Footprints() const;  // Of the tables that it has changed.
  void Write();
  void Forget(const std::vector<cost::Entry>& written);

  const table::Environment& environment_;
  const Writes writes_;
  const std::function<void(const std::string&)> notify_;
  const Account host_;

  mutable std::mutex mutex_;
  std::map<std::string, Label> labels_;
  std::map<Account, Usage> unwritten_;
  std::map<Account, Usage> totals_;
  std::deque<Reading> readings_;
  int64_t read_ms_;
  int64_t written_ms_;

  std::mutex ledger_mutex_;  // Taken first.
  std::optional<catalog::TableVersion> stored_version_;
  std::vector<cost::Entry> stored_;
  bool has_written_ = false;
  std::jthread thread_;
};

}  // namespace meltrun::service
