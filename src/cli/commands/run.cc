#include "base/meter.h"
#include "base/units.h"
#include "cli/executors.h"
#include "cli/listening.h"
#include "cli/optimizing.h"
#include "cli/pipeline_options.h"
#include "cli/prices.h"
#include "cli/serving.h"
#include "cli/terminal.h"

namespace meltrun::cli {
namespace {

using ingest::PipelineDefinition;
using service::Group;
using service::Maintenance;

std::vector<Group::Options> GroupsIn(Session& session, const Config& config, const service::Logger& log) {
  std::vector<Option> keys = {{"--name", "NAME"}, {"--threads", "N"}, {"--memory", "SIZE"}, {"--policy", "POLICY"}};
  keys.append_range(ExecutorOptionList());
  std::vector<Group::Options> groups;
  for (const Arguments& group : config.Groups(keys)) {
    const std::string name = group.Text("--name", optimize::kDefaultGroup);
    if (std::ranges::contains(groups, name, &Group::Options::name))
      throw Error::Usage(fmt::format("two optimizer groups are called {}", name), "Give each a name of its own.");
    const auto executor = ExecutorIn(session, group, group,
                                     [=](const std::string& message) { log.info("group " + name + ": " + message); });
    groups.push_back({name, executor ? executor->width() : ThreadsIn(group, 0),
                      group.Parsed("--memory", ParseBytes).value_or(0),
                      group.Choice<Group::Order>(
                          "--policy", {{"quota", Group::Order::kQuota}, {"balanced", Group::Order::kBalanced}}),
                      executor});
  }
  return groups;
}

Maintenance::Options MaintenanceOptionsIn(Session& session, const Config& config, const service::Logger& log,
                                          bool has_other_work) {
  const Arguments optimizer = config.Optimizer(
      {{"--tables", "NAME", "", Option::kRepeated}, {"--poll-interval", "DURATION"}, {"--lease", "DURATION"}});
  Maintenance::Options options{.groups = GroupsIn(session, config, log)};
  options.lease = optimizer.Parsed("--lease", ParseDuration).value_or(session.default_lease());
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
  options.adopts_written_tables = !config.OptimizerHas("tables");
  if (!has_other_work && !optimizer.Has("--tables")) {
    throw Error::Usage(
        "the configuration has nothing to run",
        R"(Add a [[pipeline]], or an [optimizer] with tables = ["shop.*"]. To only serve the catalog, give --listen.)");
  }
  return options;
}

std::vector<PipelineDefinition> PipelinesIn(const Session& session, const Config& config, bool may_follow) try {
  std::vector<PipelineDefinition> pipelines;
  for (const PipelineArguments& given : config.Pipelines()) {
    PipelineDefinition pipeline = DefinePipeline(session, given, may_follow && given.own.Flag("--follow", true));
    if (std::ranges::contains(pipelines, pipeline.name, &PipelineDefinition::name))
      throw Error::Usage(fmt::format("two pipelines are called {}", pipeline.name), "Give each a name of its own.");
    pipeline.is_service = true;
    pipelines.push_back(std::move(pipeline));
  }
  return pipelines;
} catch (const Error& error) {
  // Main would word the remedies as flags.
  throw Error(error.what(), error.hint(Remedy::Style::kToml), error.kind());
}

service::Service ServiceIn(Session& session, const Config& config, bool may_follow) {
  const service::Logger log = TerminalLogger(session.environment().clock, Remedy::Style::kToml);
  std::vector<PipelineDefinition> pipelines = PipelinesIn(session, config, may_follow);
  const bool has_other_work = !pipelines.empty() || (may_follow && AsksToListen(session.settings()));
  return {session.environment(), std::move(pipelines), MaintenanceOptionsIn(session, config, log, has_other_work),
          PricesOf(session), log};
}

Json EntryFor(const PipelineDefinition& pipeline) {
  return {{"name", pipeline.name}, {"table", pipeline.routes[0].table.text()}};
}

// Runs or previews the service that a meltrun.toml defines, and prints what comes of it as text or as JSON.
class ServiceCommand {
 public:
  ServiceCommand(Session& session, const Config& config, bool may_follow)
      : session_(session), service_(ServiceIn(session, config, may_follow)) {}

  void Preview() {
    for (const PipelineDefinition& pipeline : service_.pipelines()) {
      Json& entry = report_["pipelines"].emplace_back(EntryFor(pipeline));
      SetError(entry, service::RunAndLogError("pipeline " + pipeline.name, service_.log().pipeline_error,
                                              [&] { Preview(pipeline, entry); }));
    }
    const auto folders = std::make_shared<table::TableFolders>();
    for (const catalog::TableName& name : service_.maintenance().Tables()) {
      Json& entry = report_["tables"].emplace_back(Json{{"table", name.ToString()}});
      SetError(entry, service::RunAndLogError(name.ToString(), service_.log().error,
                                              [&] { Preview(name, optimize::Cleaner(folders), entry); }));
    }
    Conclude();
  }

  void Run(bool once) {
    const std::stop_token stop = StopOnSignal();
    service::Bookkeeper bookkeeper = session_.KeepBooks();
    Maintenance& maintenance = service_.maintenance();
    std::optional<Listener> listener;
    if (!once) {
      service_.Start(bookkeeper);
      listener.emplace(session_, bookkeeper, service_);
      service_.log().info(fmt::format("running {}, and keeping {} optimized",
                                      Counted(std::ssize(service_.pipelines()), "pipeline"),
                                      Counted(std::ssize(maintenance.Tables()), "table")));
    }
    // Once every pipeline has ended, the process stays only to serve, or to maintain tables that others write.
    const Maintenance::Options& options = maintenance.options();
    const bool has_listed_tables =
        !options.adopts_written_tables && !(options.tables.empty() && options.patterns.empty());
    const bool waits_for_stop = !once && (has_listed_tables || AsksToListen(session_.settings()));
    ReportPipelines(service_.RunPipelines(bookkeeper, stop, waits_for_stop));
    listener.reset();
    service_.Finish(stop);
    ReportTables(/*counts_failures=*/once);
    Conclude();
  }

 private:
  // Prints `text`, unless the report is to be JSON.
  void Say(const std::string& text) const {
    if (!session_.wants_json()) Print(text);
  }

  void SetError(Json& entry, const std::optional<std::string>& error) {
    entry["error"] = error;
    if (error) ++failures_;
  }

  void Preview(const catalog::TableName& name, optimize::Cleaner cleaner, Json& entry) {
    const auto version = session_.environment().catalog.Load(name, std::nullopt);
    if (!version) return Say(fmt::format("{}: does not exist yet\n", name.ToString()));
    table::Table table(session_.environment(), name, version);
    const auto policy = optimize::Policy::Of(table.metadata().properties);
    const Group* group = service_.maintenance().FindGroup(policy.group);
    if (group == nullptr) return Say(fmt::format("{}: is for the group {}\n", name.ToString(), policy.group));
    const optimize::PassReport report =
        policy.enabled
            ? optimize::Optimize(table,
                                 {.is_asked_for = false, .dry_run = true, .executor = group->options().executor.get()})
            : optimize::PassReport();
    const auto cleaning = optimize::CleaningPolicy::Of(table.metadata().properties);
    const auto cleaned =
        cleaner.Clean(table, cleaning, {cleaning.expires_in_background, cleaning.deletes_orphans, /*dry_run=*/true});
    entry.update({{"plans", PlansToJson(table, report.plans)}, {"cleaning", ToJson(cleaned)}});
    Say(policy.enabled ? DescribePlans(table, report) : name.ToString() + ": has self-optimizing turned off\n");
    Say(DescribeCleaning(table, cleaned, /*dry_run=*/true));
  }

  void Preview(const PipelineDefinition& pipeline, Json& entry) {
    entry.update({{"columns", Json::array()}, {"tables", Json::array()}});
    const auto driver = service_.NewDriver(pipeline, {});
    if (const std::string script = driver->SetupScript(); !script.empty()) {
      entry["script"] = script;
      Say(script);
      throw Error("its source lacks some grants or settings",
                  "Have the source's administrator run the script that is printed.");
    }
    for (const auto& [name, exists, row] : driver->Preview()) {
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

  void ReportPipelines(const std::vector<service::Service::PipelineResult>& results) {
    for (const auto& [pipeline, result] : std::views::zip(service_.pipelines(), results)) {
      Json& entry = report_["pipelines"].emplace_back(EntryFor(pipeline));
      SetError(entry, result.error);
      entry.update(CountsOf(result.driver->report()));
      PrintSkippedCounts(result.driver->report());
      Say(fmt::format("pipeline {}: {}{}\n", pipeline.name, Describe(*result.driver),
                      result.error ? ", and failed" : ""));
    }
    report_.update({{"broker_requests", ProcessUsage()[Counter::kBrokerRequests]},
                    {"broker_bytes", ProcessUsage()[Counter::kBrokerBytes]},
                    {"database_requests", ProcessUsage()[Counter::kDatabaseRequests]},
                    {"database_bytes", ProcessUsage()[Counter::kDatabaseBytes]}});
  }

  void ReportTables(bool counts_failures) {
    for (const auto& [name, table] : service_.maintenance().Reports()) {
      Json& entry = report_["tables"].emplace_back(Json{{"table", name.ToString()}});
      entry.update(table.work.ToJson());
      entry.update({{"snapshots_expired", table.snapshots_expired},
                    {"files_deleted", table.files_deleted},
                    {"error", table.error}});
      Say(fmt::format("{}: {}\n", name.ToString(),
                      table.error                              ? "failed"
                      : !table.exists                          ? "does not exist"
                      : table.rival && table.work.commits == 0 ? "left to " + *table.rival
                                                               : table.work.Describe()));
      if (table.error && counts_failures) ++failures_;
    }
  }

  // Prints the JSON report, and throws if a pipeline or a table has failed.
  void Conclude() {
    if (report_["tables"].empty() && !service_.maintenance().options().patterns.empty())
      PrintNotice("no table matches the optimizer's tables");
    if (session_.wants_json()) PrintJson(report_);
    if (failures_ > 0)
      throw Error(fmt::format("{} of the pipelines and tables failed", failures_), "The errors are above.");
  }

  Session& session_;
  service::Service service_;
  Json report_ = {{"pipelines", Json::array()}, {"tables", Json::array()}};
  int failures_ = 0;
};

void RunService(Session& session, const Arguments& arguments) {
  const bool once = arguments.Flag("--once");
  const bool dry_run = arguments.Flag("--dry-run");
  if (once && dry_run) throw Error::Usage("--once and --dry-run do not go together", "Give one of them.");
  ServiceCommand command(session, session.config(), /*may_follow=*/!once && !dry_run);
  if (dry_run) return command.Preview();
  command.Run(once);
}

}  // namespace

void Serve(Session& session, const Config& config) {
  ServiceCommand(session, config, /*may_follow=*/true).Run(/*once=*/false);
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
