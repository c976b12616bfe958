#pragma once

#include <memory>

#include "cli/command.h"
#include "cli/config.h"
#include "service/bookkeeper.h"
#include "storage/cached_store.h"
#include "storage/stores.h"
#include "table/table.h"

namespace meltrun::cli {

// What every command works with: the catalog, stores, threads and memory that the global options name. Constructing it
// does not touch the warehouse or the catalog.
class Session {
 public:
  // The global options, which every command takes.
  static std::vector<Option> Options();
  Session(const Arguments& arguments, const Config& config);

  const table::Environment& environment() const { return environment_; }
  // The same without the data cache: every read goes to the store, and nothing is kept.
  table::Environment UncachedEnvironment() { return environment_.WithStore(store_); }
  const Config& config() const { return config_; }
  // The values of the global options, and of the command's own settings.
  const Arguments& settings() const { return settings_; }
  // The warehouse's path, or an empty path if it is not a local folder.
  const std::filesystem::path& local_warehouse() const { return local_warehouse_; }
  // The warehouse as the user gave it.
  const std::string& warehouse() const { return warehouse_; }
  storage::S3Client& s3_client() { return store_.s3_client(); }
  // The default length of a service::Lease. It is zero, for no leases, unless other machines can share the catalog.
  Millis default_lease() const;
  bool wants_json() const { return wants_json_; }

  // Starts recording what the command costs, as --ledger says. If `host` is given, all the work is charged to it.
  service::Bookkeeper KeepBooks(Account host = {}) const;

 private:
  const Config& config_;
  const Arguments settings_;
  bool wants_json_;
  std::string warehouse_;
  std::filesystem::path local_warehouse_;
  int64_t memory_bytes_;
  SystemClock clock_;
  storage::Stores store_;
  storage::CachedStore cached_store_;
  std::unique_ptr<catalog::Catalog> catalog_;
  ThreadPool pool_;
  table::Environment environment_;
};

// The value of --threads, or `fallback` if it is not given.
int ThreadsIn(const Arguments& arguments, int fallback);

// All that this process has used, with its present memory counted as held for `seconds`.
Usage UsageOfLifetime(double seconds);

// The TABLE argument of the commands that work on one table, and its parsed value.
Option TableArgument();
catalog::TableName TableNameIn(const Arguments& arguments);

}  // namespace meltrun::cli
