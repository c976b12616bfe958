#include <deque>

#include "base/meter.h"
#include "base/sleep.h"
#include "base/units.h"
#include "cli/executors.h"
#include "cli/listening.h"
#include "cli/optimizing.h"
#include "cli/pipeline_options.h"
#include "cli/serving.h"
#include "cli/terminal.h"

namespace meltrun::cli {
namespace {

using ingest::PipelineDefinition;
using service::Group;
using service::Upkeep;

std::vector<Group::Options> GroupsIn(Session& session, const Config& config, const service::Log& log) {
  std::vector<Option> keys = {{"--name", "NAME"}, {"--threads", "N"}, {"--memory", "SIZE"}, {"--policy", "POLICY"}};
  keys.append_range(ExecutorOptionList());
  std::vector<Group::Options> groups;
  for (const Arguments& group : config.Groups(keys)) {
    const std::string name = group.Text("--name", optimize::kDefaultGroup);
    if (std::ranges::contains(groups, name, &Group::Options::name))
      throw Error::Usage(fmt::format("two optimizer groups are called {}", name), "Give each a name of its own.");
    const auto executor =
        ExecutorIn(session, group, group, [=](const std::string& news) { log.say("group " + name + ": " + news); });
    groups.push_back({name, executor ? executor->width() : ThreadsIn(group, 0),
                      group.Parsed("--memory", ParseBytes).value_or(0),
                      group.Choice<Group::Order>(
                          "--policy", {{"quota", Group::Order::kQuota}, {"balanced", Group::Order::kBalanced}}),
                      executor});
  }
  return groups;
}

Upkeep::Options UpkeepIn(Session& session, const Config& config, const service::Log& log,
                         const std::vector<PipelineDefinition>& pipelines, bool serves) {
  const Arguments optimizer = config.Optimizer(
      {{"--tables", "NAME", "", Option::kRepeated}, {"--poll-interval", "DURATION"}, {"--lease", "DURATION"}});
  Upkeep::Options options{.groups = GroupsIn(session, config, log)};
  options.lease = optimizer.Parsed("--lease", ParseDuration).value_or(session.usual_lease());
  if (options.lease != Millis(0))
    options.lease = std::clamp<Millis>(options.lease, std::chrono::seconds(2), std::chrono::days(1));
  options.poll_interval =
      std::clamp<Millis>(optimizer.Parsed("--poll-interval", ParseDuration).value_or(options.poll_interval), Millis(10),
                         std::chrono::days(1));
  for (const std::string& text : optimizer.All("--tables")) {
    if (text.contains('*') || text.contains('?')) {
      options.patterns.push_back(text);
    } else {
      options.tables.push_back(At(optimizer.LabelOf("--tables"), [&] { return catalog::TableName::Parse(text); }));
    }
  }
  options.adopts = !config.OptimizerHas("tables");
  if (options.adopts) options.tables.assign_range(pipelines | std::views::transform(FixedTablesOf) | std::views::join);
  if (pipelines.empty() && !optimizer.Has("--tables") && !serves) {
    throw Error::Usage(
        "the configuration has nothing to run",
        R"(Add a [[pipeline]], or an [optimizer] with tables = ["shop.*"]. To only serve the catalog, give --listen.)");
  }
  return options;
}

std::vector<PipelineDefinition> PipelinesIn(const Session& session, const Config& config, bool may_follow) {
  std::vector<PipelineDefinition> pipelines;
  for (const PipelineArguments& given : config.Pipelines()) {
    PipelineDefinition pipeline = DefinePipeline(session, given, may_follow && given.own.Flag("--follow", true));
    if (std::ranges::contains(pipelines, pipeline.name, &PipelineDefinition::name))
      throw Error::Usage(fmt::format("two pipelines are called {}", pipeline.name), "Give each a name of its own.");
    pipeline.is_service = true;
    pipelines.push_back(std::move(pipeline));
  }
  return pipelines;
}

Json EntryFor(const PipelineDefinition& pipeline) {
  return {{"name", pipeline.name}, {"table", pipeline.routes[0].table.text()}};
}

class Service {
 public:
  Service(Session& session, const Config& config, bool may_follow)
      : session_(session),
        pipelines_(PipelinesIn(session, config, may_follow)),
        options_(UpkeepIn(session, config, log_, pipelines_, may_follow && AsksToListen(session))),
        for_pipelines_(session.environment().WithShare(
            session.environment().pool, ShareOut(session.environment(), pipelines_.size(), options_.groups))),
        upkeep_(session.environment(), options_, log_) {}

  void Preview() {
    for (const PipelineDefinition& pipeline : pipelines_) {
      Json& entry = report_["pipelines"].emplace_back(EntryFor(pipeline));
      Guarded("pipeline " + pipeline.name, entry, [&] { Preview(pipeline, entry); });
    }
    const auto folders = std::make_shared<table::TableFolders>();
    for (const catalog::TableName& name : upkeep_.Tables()) {
      Json& entry = report_["tables"].emplace_back(Json{{"table", name.ToString()}});
      Guarded(name.ToString(), entry, [&] { Preview(name, optimize::Cleaner(folders), entry); });
    }
    Conclude();
  }

  void Run(bool once) {
    const std::stop_token stop = StopOnSignal();
    service::Bookkeeper bookkeeper = session_.KeepBooks();
    std::optional<Listener> listener;
    if (!once) {
      listener.emplace(session_, bookkeeper, upkeep_, watch_, log_);
      upkeep_.Start();
      log_.say(fmt::format("running {}, and keeping {} optimized", Counted(std::ssize(pipelines_), "pipeline"),
                           Counted(std::ssize(upkeep_.Tables()), "table")));
    }
    // With every pipeline at its end, only tables that others write can change any more.
    const bool keeps_others = !options_.adopts && !(options_.tables.empty() && options_.patterns.empty());
    RunPipelines(bookkeeper, stop, /*lingers=*/!once && (keeps_others || AsksToListen(session_)));
    listener.reset();
    upkeep_.Stop();
    if (!stop.stop_requested()) upkeep_.CatchUp(stop);

    for (const auto& [name, kept] : upkeep_.Reports()) {
      Json& entry = report_["tables"].emplace_back(Json{{"table", name.ToString()}});
      entry.update(kept.work.ToJson());
      entry.update({{"snapshots_expired", kept.snapshots_expired},
                    {"files_deleted", kept.files_deleted},
                    {"error", kept.error}});
      Say(fmt::format("{}: {}\n", name.ToString(),
                      kept.error                             ? "failed"
                      : !kept.exists                         ? "does not exist"
                      : kept.rival && kept.work.commits == 0 ? "left to " + *kept.rival
                                                             : kept.work.Describe()));
      failures_ += kept.error && once ? 1 : 0;
    }
    Conclude();
  }

 private:
  void Say(const std::string& text) const {
    if (!session_.wants_json()) Print(text);
  }

  // What fails stops nothing else.
  void Guarded(const std::string& subject, Json& entry, const std::function<void()>& work) {
    entry["error"] = nullptr;
    try {
      At(subject, work);
    } catch (const Error& error) {
      entry["error"] = error.what();
      log_.complain(error);
      ++failures_;
    }
  }

  void Preview(const catalog::TableName& name, optimize::Cleaner cleaner, Json& entry) {
    const auto version = session_.environment().catalog.Load(name, std::nullopt);
    if (!version) return Say(fmt::format("{}: does not exist yet\n", name.ToString()));
    table::Table table(session_.environment(), name, version);
    const auto policy = optimize::Policy::Of(table.metadata().properties);
    const Group* group = upkeep_.FindGroup(policy.group);
    if (group == nullptr) return Say(fmt::format("{}: is for the group {}\n", name.ToString(), policy.group));
    const optimize::Report report =
        policy.enabled
            ? optimize::Optimize(table,
                                 {.is_asked_for = false, .dry_run = true, .executor = group->options().executor.get()})
            : optimize::Report();
    const auto cleaning = optimize::CleaningPolicy::Of(table.metadata().properties);
    const auto cleaned =
        cleaner.Clean(table, cleaning, {cleaning.expires_in_background, cleaning.deletes_orphans, /*dry_run=*/true});
    entry.update({{"plans", PlansToJson(table, report.plans)}, {"cleaning", ToJson(cleaned)}});
    Say(policy.enabled ? DescribePlans(table, report) : name.ToString() + ": has self-optimizing turned off\n");
    Say(DescribeCleaning(table, cleaned, /*dry_run=*/true));
  }

  void Preview(const PipelineDefinition& pipeline, Json& entry) {
    entry.update({{"columns", Json::array()}, {"tables", Json::array()}});
    for (const auto& [name, exists, row] : ingest::Runner(for_pipelines_, pipeline).Preview()) {
      Say(fmt::format("pipeline {} would write to {}{}\n", pipeline.name, name.ToString(),
                      exists ? "" : ", a new table"));
      Json columns = Json::array();
      for (const iceberg::Field& field : row.fields) {
        columns.push_back({{"name", field.name}, {"type", ToString(field.type)}});
        Say(fmt::format("  {} {}\n", field.name, ToString(field.type)));
      }
      if (entry["tables"].empty()) entry["columns"] = columns;
      entry["tables"].push_back({{"table", name.ToString()}, {"exists", exists}, {"columns", columns}});
    }
    if (entry["tables"].empty()) Say(fmt::format("pipeline {} has no records yet to name a table by\n", pipeline.name));
  }

  // One that has failed can be resumed by a command, for as long as another runs or the process `lingers`.
  void RunPipelines(service::Bookkeeper& bookkeeper, const std::stop_token& stop, bool lingers) {
    const std::stop_source ending;
    const std::stop_callback on_stop(stop, [&] { ending.request_stop(); });
    std::atomic<size_t> running = pipelines_.size() + (lingers ? 1 : 0);
    std::vector<Json> entries(std::from_range, pipelines_ | std::views::transform(EntryFor));
    std::deque<ingest::Runner> runners;
    std::vector<std::jthread> threads;
    for (auto&& [pipeline, entry] : std::views::zip(pipelines_, entries)) {
      Connect(pipeline, upkeep_, log_, stop);
      threads.emplace_back([&, &own = entry, &runner = runners.emplace_back(for_pipelines_, pipeline)] {
        for (;; ++running, --failures_) {
          bookkeeper.Describe(pipeline);
          watch_.NoteStart(pipeline.name);
          Guarded(fmt::format("pipeline {} stopped", pipeline.name), own, [&] { runner.Run(); });
          watch_.NoteEnd(pipeline.name, OptionalMember<std::string>(own, "error"));
          bookkeeper.NoteEnd(pipeline.name);
          if (--running == 0) ending.request_stop();
          if (own["error"].is_null() || !runner.AwaitResumption(ending.get_token())) return;
        }
      });
    }
    while (lingers && SleepUnlessStopped(stop, std::chrono::hours(1))) continue;
    threads.clear();
    for (auto&& [runner, entry] : std::views::zip(runners, entries)) {
      entry.update(CountsOf(runner.report()));
      report_["pipelines"].push_back(entry);
      NoteLeftOut(runner.report());
      Say(fmt::format("pipeline {}: {}{}\n", entry["name"].get<std::string>(), Describe(runner),
                      entry["error"].is_null() ? "" : ", and failed"));
    }
    report_.update({{"broker_requests", ProcessUsage()[Counter::kBrokerRequests]},
                    {"broker_bytes", ProcessUsage()[Counter::kBrokerBytes]},
                    {"database_requests", ProcessUsage()[Counter::kDatabaseRequests]},
                    {"database_bytes", ProcessUsage()[Counter::kDatabaseBytes]}});
  }

  void Conclude() const {
    if (report_["tables"].empty() && !options_.patterns.empty()) PrintNotice("no table matches the optimizer's tables");
    if (session_.wants_json()) PrintJson(report_);
    if (failures_ > 0)
      throw Error(fmt::format("{} of the pipelines and tables failed", failures_.load()), "The errors are above.");
  }

  Session& session_;
  const service::Log log_ = TerminalLog(session_.environment().clock);
  std::vector<PipelineDefinition> pipelines_;
  Upkeep::Options options_;
  const table::Environment for_pipelines_;
  Upkeep upkeep_;
  service::PipelineWatch watch_{pipelines_, session_.environment().clock};
  Json report_ = {{"pipelines", Json::array()}, {"tables", Json::array()}};
  std::atomic<int> failures_;
};

void RunService(Session& session, const Arguments& arguments) {
  const bool once = arguments.Flag("--once");
  const bool dry_run = arguments.Flag("--dry-run");
  if (once && dry_run) throw Error::Usage("--once and --dry-run do not go together", "Give one of them.");
  Service service(session, session.config(), /*may_follow=*/!once && !dry_run);
  dry_run ? service.Preview() : service.Run(once);
}

}  // namespace

void Serve(Session& session, const Config& config) {
  Service(session, config, /*may_follow=*/true).Run(/*once=*/false);
}

Command RunCommand() {
  return {
      .name = "run",
      .summary =
          "Run the pipelines of a meltrun.toml, keep its tables optimized, and serve a dashboard and a REST catalog.",
      .examples = "  meltrun run\n  meltrun run examples/meltrun.toml --dry-run\n  meltrun run --listen 127.0.0.1:9000",
      .options = {{"CONFIG", "", "The file (default: meltrun.toml)"},
                  {"--once", "", "Read the sources to their present end, do what is due, and exit"},
                  {"--dry-run", "", "Check the file, and show the columns and what would be optimized or deleted"}},
      .settings = ListeningOptionList(),
      .run = RunService,
  };
}

}  // namespace meltrun::cli
