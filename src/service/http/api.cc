#include "service/http/api.h"

#include "base/datetime.h"
#include "base/machine.h"
#include "base/text.h"
#include "cost/report.h"
#include "service/http/metrics.h"

namespace meltrun::service {
namespace {

catalog::TableName TableIn(const RoutedRequest& request) { return catalog::TableName::Parse(request.names[0]); }

Usage TotalOf(const std::map<Account, Usage>& totals, const std::string& kind, const std::string& name) {
  Usage sum;
  for (const auto& [account, usage] : totals) {
    if (account.kind == kind && account.name == name) sum += usage;
  }
  return sum;
}

}  // namespace

std::vector<HttpRoute> Api::Routes() {
  using enum Access;
  const auto json = [this](auto handle, auto... bound) {
    return [=, this](const RoutedRequest& request) { return JsonReply((this->*handle)(bound..., request)); };
  };
  return {
      {"GET", "/healthz", kPublic, [](const RoutedRequest&) { return JsonReply({{"status", "ok"}}); }},
      {"GET", "/metrics", kMetrics, std::bind_front(&Api::Metrics, this)},
      {"GET", "/api/status", kRead, json(&Api::Status)},
      {"GET", "/api/activity", kRead, json(&Api::Activity)},
      {"GET", "/api/pipelines", kRead, json(&Api::Pipelines)},
      {"POST", "/api/pipelines/{name}/pause", kWrite, json(&Api::SetPaused, true)},
      {"POST", "/api/pipelines/{name}/resume", kWrite, json(&Api::SetPaused, false)},
      {"POST", "/api/pipelines/{name}/sample", kWrite, json(&Api::SetSampleRate)},
      {"GET", "/api/tables", kRead, json(&Api::Tables)},
      {"GET", "/api/tables/{name}", kRead, json(&Api::Table)},
      {"POST", "/api/tables/{name}/optimize", kWrite, json(&Api::Optimize)},
      {"POST", "/api/tables/{name}/cancel", kWrite, json(&Api::Cancel)},
      {"GET", "/api/groups", kRead, json(&Api::Groups)},
      {"GET", "/api/cost", kRead, json(&Api::Cost)},
      {"POST", "/api/sql", kRead, json(&Api::Query)},
  };
}

Json Api::Status(const RoutedRequest& request) {
  return {{"warehouse", parts_.warehouse},
          {"started_at", FormatInstant(started_ms_)},
          {"may_write", request.access == Access::kWrite},
          {"threads", parts_.environment.pool.size()},
          {"memory_bytes", parts_.environment.memory_bytes},
          {"resident_bytes", ResidentBytes()},
          {"usage", cost::ToJson(ProcessUsage())}};
}

Json Api::Activity(const RoutedRequest&) const {
  Json readings = Json::array();
  for (const Bookkeeper::Reading& reading : parts_.bookkeeper.Readings()) {
    readings.push_back({{"at", FormatInstant(reading.time_ms)},
                        {"seconds", static_cast<double>(reading.elapsed_ms) / 1000},
                        {"cpu_seconds", static_cast<double>(reading.usage[Counter::kCpuNs]) / 1e9},
                        {"resident_bytes", reading.resident_bytes},
                        {"requests", reading.usage.store_requests()},
                        {"records", reading.records_of_pipeline}});
  }
  return readings;
}

Json Api::StatusesIn(const std::vector<catalog::TableName>& tables) {
  Json statuses = parts_.pipelines.Statuses(ingest::StoredPipeline::In(tables_.Load(tables)));
  const std::map<Account, Usage> totals = parts_.bookkeeper.Totals();
  for (Json& status : statuses) {
    const Usage usage = TotalOf(totals, Account::kPipeline, status["name"]);
    status.update({{"records", usage[Counter::kRecords]},
                   {"commits", usage[Counter::kCommits]},
                   {"rejects", usage[Counter::kRejects]}});
  }
  return statuses;
}

Json Api::Pipelines(const RoutedRequest&) { return StatusesIn(AllTables()); }

ingest::StoredPipeline Api::PipelineIn(const RoutedRequest& request) {
  const auto pipelines = ingest::StoredPipeline::In(tables_.Load(AllTables()));
  const std::string& name = request.names[0];
  if (pipelines.contains(name)) return pipelines.at(name);
  throw Error(fmt::format("no table knows of a pipeline {}", Excerpt(name)),
              "It takes commands once it has written a table.", ErrorKind::kNotFound);
}

Json Api::SetPaused(bool is_paused, const RoutedRequest& request) {
  PipelineIn(request).SetPaused(is_paused);
  return {{"name", request.names[0]}, {"paused", is_paused}};
}

Json Api::SetSampleRate(const RoutedRequest& request) {
  const Json given = request.Body().at("rate");
  if (!given.is_null() && (!given.is_number() || given < 0 || given > 1))
    throw Error::Usage("the rate is a number from 0 to 1, or null for the configured one");
  const std::optional<double> rate = given.is_null() ? std::nullopt : std::optional(given.get<double>());
  PipelineIn(request).ChangeState([&](ingest::PipelineState& state) { state.sample_rate = rate; });
  return {{"name", request.names[0]}, {"sample_rate", rate}};
}

Json Api::Overviews(const std::vector<catalog::TableName>& names) {
  std::map<std::string, catalog::TableName> by_text;  // Other engines choose names that Parse would refuse.
  for (const catalog::TableName& name : names) by_text.emplace(name.ToString(), name);
  Json tables = tables_.Summaries(names);
  for (Json& table : tables) {
    table.erase("optimizing");
    if (!table.contains("error")) table.update(passes_.StatusOf(by_text.at(table["table"])));
  }
  return tables;
}

Json Api::Tables(const RoutedRequest&) { return Overviews(AllTables()); }

Json Api::Table(const RoutedRequest& request) {
  Json details = tables_.Details(TableIn(request));
  details.update(passes_.StatusOf(TableIn(request)));
  return details;
}

Json Api::Optimize(const RoutedRequest& request) {
  using enum optimize::Mode;
  static const std::map<std::string, std::optional<optimize::Mode>> kModes = {
      {"auto", std::nullopt}, {"minor", kMinor}, {"major", kMajor}, {"full", kFull}};
  const std::string mode = request.Body().value("mode", "auto");
  if (!kModes.contains(mode)) throw Error::Usage("the mode is auto, minor, major or full");
  passes_.Start(TableIn(request), kModes.at(mode));
  return {{"table", request.names[0]}, {"started", true}};
}

Json Api::Cancel(const RoutedRequest& request) {
  return {{"table", request.names[0]}, {"cancelled", passes_.Cancel(TableIn(request))}};
}

Json Api::Groups(const RoutedRequest&) {
  const Json tables = Overviews(parts_.maintenance.Tables());
  const std::map<Account, Usage> totals = parts_.bookkeeper.Totals();
  Json groups = Json::array();
  for (const auto& [name, group] : parts_.maintenance.groups()) {
    Json own = Json::array();
    for (const Json& table : tables) {
      if (!table.contains("error") && parts_.maintenance.FindGroup(table["group"]) == &group) own.push_back(table);
    }
    groups.push_back({{"name", name},
                      {"threads", group.options().threads},
                      {"memory_bytes", group.options().memory_bytes},
                      {"executor", group.options().executor ? group.options().executor->name() : "threads"},
                      {"policy", group.options().order == Group::Order::kQuota ? "quota" : "balanced"},
                      {"running", group.running()},
                      {"waiting", group.waiting()},
                      {"usage", cost::ToJson(TotalOf(totals, Account::kOptimizer, name))},
                      {"tables", own}});
  }
  return groups;
}

Json Api::Cost(const RoutedRequest& request) {
  const Millis period = At("period", [&] { return ParseDuration(TextProperty(request.call.query, "period", "30d")); });
  if (period.count() > cost::kUsualPeriodMs)
    throw Error::Usage("the period is at most 30d", "For more, use meltrun cost --from.");
  const int64_t now_ms = parts_.environment.clock.NowMs();
  return cost::ReportOf(cost::EntriesFrom(parts_.bookkeeper.Entries(), now_ms - period.count()), parts_.prices, now_ms);
}

Json Api::Query(const RoutedRequest& request) {
  auto [result, usage] = parts_.run_query(request.Body().at("query"));
  result.update({{"usd", parts_.prices.Of(usage).total()}, {"usage", cost::ToJson(usage)}});
  return result;
}

net::Reply Api::Metrics(const RoutedRequest& request) {
  PrometheusText metrics;
  metrics.AddProcess();
  metrics.AddAccounts(parts_.bookkeeper.Totals(), parts_.prices);
  // What the process knows by itself matters most while the store or the catalog is down.
  try {
    const std::vector names(std::from_range, parts_.maintenance.KnownTables());
    metrics.AddPipelines(StatusesIn(names));
    metrics.AddTables(tables_.Summaries(names));
    metrics.AddGroups(Groups(request));
    metrics.AddWarehouse(/*is_up=*/true);
  } catch (const Error&) {
    metrics.AddWarehouse(/*is_up=*/false);
  }
  return {.body = metrics.Text(), .type = "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace meltrun::service
