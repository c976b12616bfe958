#pragma once

#include <optional>
#include <variant>

#include "ingest/kafka/kafka_source.h"
#include "ingest/pipeline.h"
#include "ingest/postgres/mirror.h"
#include "ingest/source/file_source.h"

namespace meltrun::ingest {

// All that a user says about one pipeline.
struct PipelineDefinition {
  // What a route's tables are filled from before they take the topic.
  using Backfill = std::variant<std::monostate, catalog::TableName, FileSource::Options>;

  std::string name;
  std::string owner;  // Who pays for it.
  std::variant<FileSource::Options, KafkaSource::Options, postgres::Mirror::Options> source;
  std::vector<Route> routes;
  std::vector<Backfill> backfills;  // One for each route.
  bool has_start = false;           // Whether they have said where in the topic to start.
  bool follows = false;
  bool is_service = false;
  PipelineOptions options;

  std::function<void(const std::string&)> notify;
  std::function<void(const Error&)> complain;                      // Of a failure that it is about to try again after.
  std::function<void(const Route&, const table::Table&)> on_open;  // Once, for each table that exists already.
};

// Runs a pipeline through backfills, pauses, outages and other processes' commits. Whatever has happened, it starts
// again in the one way that is always right: from what the tables hold.
class Runner {
 public:
  struct Previewed {
    catalog::TableName table;
    bool exists;
    iceberg::Type row;
  };

  Runner(const table::Environment& environment, PipelineDefinition definition);

  void Run();
  // After Run has failed: waits until a command resumes it, or false if `stop` comes first.
  bool AwaitResumption(const std::stop_token& stop);
  std::vector<Previewed> Preview();

  // Also if it failed.
  const Report& report() const { return report_; }
  // Those that it has committed to, or found. Not while it runs, but from its callbacks.
  const std::map<catalog::TableName, std::optional<int64_t>>& snapshots() const { return snapshots_; }
  double share_read() const { return source_ ? source_->share_read() : 0; }

 private:
  const KafkaSource::Options* kafka() const { return std::get_if<KafkaSource::Options>(&definition_.source); }
  bool has_pipe() const;
  void Describe(PipelineState& state) const;
  std::unique_ptr<Router> OpenRouter(std::vector<Route> routes);
  TableFacts FactsOf(const Router& router) const;
  std::unique_ptr<Source> NewSource(const Router& router, bool follows) const;
  bool RunOnce();
  bool HasBeenOrdered(const Router& router) const;
  bool AwaitOrders(Router& router, const std::stop_token& stop) const;
  bool FillBack(size_t route);
  void CheckOtherReaders(const Route& route, const table::Table& table) const;
  void Drive(Source& source, Router& router);
  bool IsWorthLocating(const Error& error);
  bool IsWorthRepeating(const Error& error) const;
  void RecordFailure(const Error& error, bool is_final);

  const table::Environment& environment_;
  PipelineDefinition definition_;
  std::unique_ptr<postgres::Mirror> mirror_;  // It takes the place of a source.
  Report report_;
  std::map<catalog::TableName, std::optional<int64_t>> snapshots_;
  const Source* source_ = nullptr;
  std::optional<double> sample_rate_;  // As a command has set it. New tables store it too.
  bool has_opened_ = false;
  bool is_registered_ = false;  // Whether its tables have known it. If they no longer do, it has been dropped.
  int64_t revision_ = 0;
};

}  // namespace meltrun::ingest
