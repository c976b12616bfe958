#pragma once

#include <optional>

#include "pipeline/connector.h"

namespace meltrun::ingest {

// All that a user says about one pipeline, and where its messages go.
struct PipelineDefinition {
  std::string name;
  std::string owner;  // A label for its cost.
  std::shared_ptr<Connector> connector;
  std::vector<Route> routes;
  bool follows = false;     // Whether it waits for more changes at the source's present end.
  bool is_service = false;  // Whether it runs under `run` or with --follow, so that a rollback must pause it.
  PipelineOptions options;
  std::optional<double> budget_usd;  // For a month.
  Millis freshness_max{};            // The budget may lengthen the freshness up to this.

  std::function<void(const std::string&)> notify = [](const std::string&) {};
  // Is told of a failure that the pipeline is about to restart after.
  std::function<void(const Error&)> complain = [](const Error&) {};
  // Is called once at the start, for each table that exists already.
  std::function<void(const Route&, const table::Table&)> on_open = [](const Route&, const table::Table&) {};
};

// Runs a pipeline through pauses, commands, outages and other processes' commits. After any of these it restarts in the
// one way that is always right: it discards what is in memory, and goes on from what the tables hold. RunFeed does the
// work of each attempt.
class Driver {
 public:
  // A table that a run would write, with its columns.
  struct Previewed {
    catalog::TableName table;
    bool exists;
    iceberg::Type row;
  };

  Driver(const table::Environment& environment, PipelineDefinition definition);

  // Returns when the source ends, the pipeline is dropped or a stop is requested. Throws the error that ends it.
  void Run();
  // After Run has thrown, waits until a command resumes the pipeline. Returns false if `stop` comes first.
  bool AwaitResumption(const std::stop_token& stop);
  // What Run would write. It changes nothing.
  std::vector<Previewed> Preview();
  // See Connector::SetupScript.
  std::string SetupScript();

  // Counts of what has been committed. Valid after Run, even if Run threw.
  const Report& report() const { return report_; }
  // The current snapshot of each table that the pipeline has found or committed. While Run runs, only the pipeline's
  // own callbacks may call this, or share_read.
  const std::map<catalog::TableName, std::optional<int64_t>>& snapshots() const { return snapshots_; }
  // How much of the source has been read, from 0 to 1. It is 0 if that is not known.
  double share_read() const { return feed_ ? feed_->share_read() : 0; }

 private:
  void DescribeRun(PipelineState& state) const;
  void AnnounceFollowing(const DestinationSet& destinations) const;
  void Describe(PipelineState& state, bool is_failure) const;
  std::unique_ptr<DestinationSet> OpenDestinations();
  bool RunAttempt();
  void SetStopped(bool is_stopped) const;
  bool HasHadCommands(const DestinationSet& destinations) const;
  bool AwaitCommands(DestinationSet& destinations, const std::stop_token& stop) const;
  bool IsWorthRestarting(const Error& error);
  void RecordFailure(const Error& error, bool is_final);

  const table::Environment& environment_;
  PipelineDefinition definition_;
  Report report_;
  std::map<catalog::TableName, std::optional<int64_t>> snapshots_;
  const Feed* feed_ = nullptr;
  std::optional<double> sample_rate_;  // As a command has set it. New tables store it too.
  bool has_opened_ = false;
  bool is_registered_ = false;  // Whether a table has stored the pipeline's state. If none does now, it was dropped.
  int64_t revision_ = 0;        // Of the state, when the last attempt began.
};

}  // namespace meltrun::ingest
