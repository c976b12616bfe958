#include "service/reports/pipeline_watch.h"

#include "base/datetime.h"
#include "base/meter.h"
#include "connectors/registry.h"

namespace meltrun::service {
namespace {

using namespace std::chrono_literals;

std::optional<int64_t> LastCommitMs(const ingest::StoredPipeline& pipeline) {
  std::optional<int64_t> last_ms;
  for (const auto& table : pipeline.tables())
    last_ms = std::max(last_ms, ingest::LastCommitMs(*table, pipeline.name()));
  return last_ms;
}

// One table with a state that this meltrun cannot use must not hide the other pipelines.
std::string StoredAddress(const ingest::StoredPipeline& pipeline) try {
  return RestoreConnector(pipeline.name(), pipeline.state())->address();
} catch (const std::exception&) {
  return "unknown";
}

}  // namespace

PipelineWatch::PipelineWatch(const std::vector<ingest::PipelineDefinition>& own, Clock& clock) : clock_(clock) {
  for (const ingest::PipelineDefinition& pipeline : own) {
    Own& one = own_[pipeline.name];
    one.connector = pipeline.connector;
    one.readers = pipeline.options.readers;
    one.budget = std::dynamic_pointer_cast<Budget>(pipeline.options.pacer);
    const auto sampled =
        std::ranges::find_if(pipeline.routes, [](const ingest::Route& route) { return route.transforms.is_sampled; });
    one.facts = {
        {"owner", pipeline.owner.empty() ? Json() : Json(pipeline.owner)},
        {"freshness_target_seconds", static_cast<double>(pipeline.options.freshness.count()) / 1000},
        {"configured_sample_rate", sampled == pipeline.routes.end() ? Json() : Json(sampled->transforms.sample_rate)}};
  }
}

void PipelineWatch::NoteStart(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  own_.at(name).is_running = true;
  own_.at(name).error.reset();
}

void PipelineWatch::NoteEnd(const std::string& name, std::optional<std::string> error) {
  const std::scoped_lock lock(mutex_);
  own_.at(name).is_running = false;
  own_.at(name).error = std::move(error);
}

std::shared_future<Json> PipelineWatch::AskForLag(const ingest::StoredPipeline& pipeline, Own& own) {
  if (own.lag.valid() && (clock_.NowMs() < own.asked_ms + 2'000 || own.lag.wait_for(0s) != std::future_status::ready))
    return own.lag;
  own.asked_ms = clock_.NowMs();
  return own.lag = std::async(std::launch::async, [pipeline, connector = own.connector, meter = CurrentMeter()] {
           const Charging charging(meter);
           Json lag = Json::object();
           try {
             connector->AddLag(pipeline, lag);
           } catch (const std::exception& error) {
             lag = {{"lag_error", error.what()}};
           }
           return lag;
         });
}

Json PipelineWatch::Statuses(Pipelines stored) {
  Json statuses = Json::array();
  std::vector<std::pair<size_t, std::shared_future<Json>>> lags;
  std::unique_lock lock(mutex_);
  for (const std::string& name : own_ | std::views::keys) stored.try_emplace(name, name);
  for (const auto& [name, pipeline] : stored) {
    const auto own = own_.find(name);
    const bool is_own = own != own_.end();
    Json& status =
        statuses.emplace_back(StatusOf(pipeline, is_own ? own->second.connector->address() : StoredAddress(pipeline)));
    const std::optional<int64_t> commit_ms = LastCommitMs(pipeline);
    status.update(
        {{"is_own", is_own},
         {"is_running", is_own && own->second.is_running},
         {"last_commit_at", commit_ms.transform(FormatInstant)},
         {"freshness_seconds", commit_ms ? Json(static_cast<double>(clock_.NowMs() - *commit_ms) / 1000) : Json()}});
    if (!is_own) continue;
    status.update(own->second.facts);
    const auto& readers = own->second.readers;
    status.update(
        {{"staleness_seconds", readers ? Json(static_cast<double>(readers->staleness().count()) / 1000) : Json()},
         {"budget", own->second.budget ? own->second.budget->Status() : Json()}});
    if (own->second.error && status["state"] != "paused")
      status.update({{"state", "failed"}, {"reason", own->second.error}, {"last_error", own->second.error}});
    lags.emplace_back(statuses.size() - 1, AskForLag(pipeline, own->second));
  }
  lock.unlock();
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  for (const auto& [index, lag] : lags) {
    Json& status = statuses[index];
    status.update(lag.wait_until(deadline) == std::future_status::ready
                      ? lag.get()
                      : Json{{"lag_error", "the source has not answered"}});
    // However long ago it last committed, it has all there is.
    if (status["lag"] == 0 || (!status["slot"].is_null() && status["slot"]["lag_bytes"] == 0))
      status["freshness_seconds"] = 0;
  }
  return statuses;
}

}  // namespace meltrun::service
