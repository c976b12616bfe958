#include "service/service.h"

#include "service/memory_budget.h"

namespace meltrun::service {
namespace {

// A route whose table name is a template is left out. Its tables are adopted as they are written.
Maintenance::Options WithFixedTables(Maintenance::Options options,
                                     const std::vector<ingest::PipelineDefinition>& pipelines) {
  for (const ingest::PipelineDefinition& pipeline : pipelines) {
    for (const auto& route : pipeline.routes) {
      if (options.adopts_written_tables && route.table.is_fixed()) options.tables.push_back(route.table.For(""));
    }
  }
  return options;
}

}  // namespace

Service::Service(const table::Environment& environment, std::vector<ingest::PipelineDefinition> pipelines,
                 Maintenance::Options options, cost::Prices prices, Logger log)
    : prices_(std::move(prices)),
      pipelines_(WithPublishers(std::move(pipelines), environment.clock)),
      log_(std::move(log)),
      pipeline_environment_(
          environment.WithShare(environment.pool, DivideBudget(environment, pipelines_.size(), options.groups))),
      maintenance_(environment, WithFixedTables(std::move(options), pipelines_), log_),
      pipeline_watch_(pipelines_, environment.clock) {}

// Gives each pipeline that follows its source a TailPublisher, and a Budget if it has one.
std::vector<ingest::PipelineDefinition> Service::WithPublishers(std::vector<ingest::PipelineDefinition> pipelines,
                                                                Clock& clock) {
  for (ingest::PipelineDefinition& pipeline : pipelines) {
    if (!pipeline.follows) continue;
    pipeline.options.readers = std::make_shared<ingest::TailPublisher>(clock, pipeline.options.promises);
    if (!pipeline.budget_usd) continue;
    Budget::Hooks hooks{
        .spending = [this, name = pipeline.name] { return bookkeeper_->SpendingOf(name, prices_); },
        .space_upkeep = [this](const catalog::TableName& table, Millis time) { maintenance_.SetSpacing(table, time); },
        .notify = [this](const std::string& message) { log_.info(message); }};
    pipeline.options.pacer = std::make_shared<Budget>(pipeline, clock, std::move(hooks));
  }
  return pipelines;
}

void Service::Start(Bookkeeper& bookkeeper) {
  bookkeeper_ = &bookkeeper;
  tail_server_ = std::make_unique<live::TailServer>(pipeline_environment_, pipelines_, log_.info);
  maintenance_.Start();
}

std::unique_ptr<ingest::Driver> Service::NewDriver(ingest::PipelineDefinition pipeline, const std::stop_token& stop) {
  pipeline.options.stop = stop;
  pipeline.options.on_commit = [this](const table::Table& table) {
    if (const auto& version = table.version()) maintenance_.Notify(table.name(), *version);
  };
  pipeline.complain = [this, name = pipeline.name](const Error& error) {
    log_.pipeline_error(error.At("pipeline " + name));
  };
  return std::make_unique<ingest::Driver>(pipeline_environment_, std::move(pipeline));
}

std::vector<Service::PipelineResult> Service::RunPipelines(Bookkeeper& bookkeeper, const std::stop_token& stop,
                                                           bool waits_for_stop) {
  // Failed pipelines wait to be resumed until `ending` is requested: by `stop`, or when nothing is running.
  const std::stop_source ending;
  const std::stop_callback on_stop(stop, [&] { ending.request_stop(); });
  std::atomic<size_t> running = pipelines_.size() + (waits_for_stop ? 1 : 0);
  const auto supervise = [&](const ingest::PipelineDefinition& pipeline, PipelineResult& result) {
    for (;; ++running) {
      bookkeeper.Describe(pipeline);
      pipeline_watch_.NoteStart(pipeline.name);
      result.error = RunAndLogError(fmt::format("pipeline {} stopped", pipeline.name), log_.pipeline_error,
                                    [&] { result.driver->Run(); });
      pipeline_watch_.NoteEnd(pipeline.name, result.error);
      bookkeeper.NoteEnd(pipeline.name);
      if (--running == 0) ending.request_stop();
      if (!result.error || !result.driver->AwaitResumption(ending.get_token())) return;
    }
  };

  std::vector<PipelineResult> results;
  for (const ingest::PipelineDefinition& pipeline : pipelines_) results.push_back({NewDriver(pipeline, stop)});
  std::vector<std::jthread> threads;
  for (auto&& [pipeline, result] : std::views::zip(pipelines_, results))
    threads.emplace_back(supervise, std::cref(pipeline), std::ref(result));
  while (waits_for_stop && SleepUnlessStopped(stop, std::chrono::hours(1))) continue;
  threads.clear();
  return results;
}

void Service::Finish(const std::stop_token& stop) {
  tail_server_.reset();
  maintenance_.Stop();
  if (!stop.stop_requested()) maintenance_.CatchUp(stop);
}

}  // namespace meltrun::service
