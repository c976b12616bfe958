#pragma once

#include <functional>
#include <optional>

#include "optimize/clean/cleaner.h"
#include "optimize/optimizer.h"
#include "service/group.h"
#include "service/lease.h"
#include "service/logger.h"

namespace meltrun::service {

// Optimizes and cleans one table, as the table's properties say. It has no thread of its own: its owner calls
// RunDueWork. All that must survive a restart is stored in the table.
class TableMaintainer {
 public:
  // Finds an optimizer group by name. Returns null if this process has no such group.
  using FindGroup = std::function<Group*(const std::string& name)>;

  // What the maintainer has done since it was made, and the table's present state.
  struct Report {
    bool exists = false;
    optimize::Work work;
    int64_t snapshots_expired = 0;
    int64_t files_deleted = 0;
    std::optional<std::string> error;  // The last failure, unless that job has succeeded since.
    std::optional<std::string> rival;  // Another process that held the table's lease at the last check.
  };

  TableMaintainer(const table::Environment& environment, catalog::TableName name, FindGroup find_group,
                  const Logger& log, optimize::Cleaner cleaner = optimize::Cleaner(), Millis lease_length = {})
      : environment_(environment),
        name_(std::move(name)),
        find_group_(std::move(find_group)),
        log_(log),
        cleaner_(std::move(cleaner)),
        lease_(environment, name_, lease_length) {}

  // Does the work that is due, and returns how soon to call again if nothing is committed meanwhile. Failures are
  // logged, not thrown. `known` is a recent version of the table, which saves reading it. With `is_last`, all work
  // counts as due, however recently it was done.
  Millis RunDueWork(const std::stop_token& stop, const std::optional<catalog::TableVersion>& known = {},
                    bool is_last = false);

  // Puts off background work until `spacing` after the last, as a budget may ask. Any thread may call this.
  void SetSpacing(Millis spacing) { spacing_ = spacing; }

  Report report() const;
  void ReleaseLease() { lease_.Release(); }

 private:
  // The schedule of loading, optimizing or cleaning. After a failure, the job backs off exponentially.
  struct RecurringJob {
    int doublings_max = 8;  // How often the pause after a failure, at first a second, may double.
    int64_t due_ms = 0;
    int failures = 0;
    std::optional<std::string> error;
  };

  // Runs `work` if `job` is due. A failure is logged, and postpones the job.
  void Attempt(RecurringJob& job, const std::stop_token& stop, const std::function<void()>& work);
  void Load(const std::optional<catalog::TableVersion>& known);
  void Optimize(const std::stop_token& stop, bool is_last);
  // Runs the optimizer while holding the lease. Returns nothing if the pass was cancelled or the lease was lost.
  std::optional<optimize::PassReport> PassUnderLease(const std::stop_token& stop);
  // Whether another process holds the lease. It updates the report, and logs a new holder.
  bool IsLeftToRival();
  void Clean(const std::stop_token& stop, bool is_last);
  void RecordFailure();
  void Say(const std::string& message) const { log_.info(name_.ToString() + ": " + message); }
  int64_t NowMs() const { return environment_.clock.NowMs(); }

  const table::Environment& environment_;
  const catalog::TableName name_;
  const FindGroup find_group_;
  const Logger& log_;

  std::optional<catalog::TableVersion> version_;
  std::optional<Properties> settings_;  // The properties that policy_ was made from.
  optimize::Policy policy_;
  Group* group_ = nullptr;
  std::unique_ptr<table::Table> table_;  // Uses the group's environment. Null if there is no table or no group.
  optimize::Cleaner cleaner_;
  Lease lease_;
  std::set<std::string> notices_;              // The cleaner's notices that have been logged already.
  std::optional<std::string> recorded_error_;  // The error last stored in the table: "" for none, unset if unknown.

  std::atomic<Millis> spacing_ = Millis(0);
  RecurringJob loading_{.doublings_max = 5};
  RecurringJob optimizing_;
  RecurringJob cleaning_;
  int64_t orphans_due_ms_ = 0;
  std::string idle_version_;  // The last metadata file in which there was nothing to optimize.
  int64_t idle_until_ms_ = 0;
  Report report_;
};

}  // namespace meltrun::service
