#pragma once

#include <map>
#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "service/table_maintainer.h"

namespace meltrun::service {

// Optimizes and cleans a set of tables in the background. Each table has a TableMaintainer on a thread that mostly
// sleeps, so no table can hold up another; the optimizer groups limit how many work at once.
class Maintenance {
 public:
  struct Options {
    std::vector<catalog::TableName> tables;
    // Shell patterns for more tables, like "shop.*".
    std::vector<std::string> patterns;
    // Must include the default group. If that is the only one, it takes every table, whatever group the table names.
    std::vector<Group::Options> groups;
    // Whether to also maintain every table that Notify is called for.
    bool adopts_written_tables = false;
    // How often to look for new tables, and for other processes' commits.
    Millis poll_interval = std::chrono::seconds(5);
    // The length of a Lease: how long a table waits for a process that died while optimizing it. Zero takes no leases.
    Millis lease{};
  };

  Maintenance(const table::Environment& environment, Options options, Logger log);
  ~Maintenance();

  const Options& options() const { return options_; }
  // The tables to maintain, some of which may not exist yet. With patterns, this lists the catalog.
  std::vector<catalog::TableName> Tables() const;
  // The group for tables that name the group `name`. Null if this process has none, and leaves them to another.
  Group* FindGroup(const std::string& name);
  std::map<std::string, Group>& groups() { return groups_; }
  // The tables that are being maintained, and those that Notify was called for. It does not ask the catalog.
  std::set<catalog::TableName> KnownTables() const;

  // Starts the background threads, which run until Stop.
  void Start();
  // Reports a commit, which would otherwise be found by polling. Any thread may call this.
  void Notify(const catalog::TableName& name, const catalog::TableVersion& version);
  // See TableMaintainer::SetSpacing. It does nothing if the table is not being maintained.
  void SetSpacing(const catalog::TableName& name, Millis spacing);
  // Ends the background threads, and abandons the work that is not committed yet.
  void Stop();
  // Does all the work that is due, and returns when it is done. The background threads must not be running.
  void CatchUp(const std::stop_token& stop);

  // What has been done for each table. The background threads must not be running.
  std::map<catalog::TableName, TableMaintainer::Report> Reports() const;

 private:
  // One table's maintainer and its thread.
  struct Worker;

  // Adds and removes workers to match Tables.
  void Discover();
  void RunWorker(Worker& worker, const std::stop_token& stop);

  const table::Environment& environment_;
  const Options options_;
  const Logger log_;
  std::map<std::string, Group> groups_;
  const std::shared_ptr<table::TableFolders> folders_ = std::make_shared<table::TableFolders>();

  mutable std::mutex mutex_;
  std::set<catalog::TableName> written_;  // The tables that Notify was called for.
  std::map<catalog::TableName, std::unique_ptr<Worker>> workers_;
  std::jthread discoverer_;
};

}  // namespace meltrun::service
