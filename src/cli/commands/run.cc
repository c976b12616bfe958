#include <deque>

#include "base/sleep.h"
#include "base/units.h"
#include "cli/optimizing.h"
#include "cli/serving.h"
#include "cli/terminal.h"

namespace meltrun::cli {
namespace {

using service::Group;
using service::Upkeep;

std::vector<Group::Options> GroupsIn(const Config& config) {
  std::vector<Group::Options> groups;
  for (const Arguments& group :
       config.Groups({{"--name", "NAME"}, {"--threads", "N"}, {"--memory", "SIZE"}, {"--policy", "POLICY"}})) {
    const std::string name = group.Text("--name", optimize::kDefaultGroup);
    if (std::ranges::contains(groups, name, &Group::Options::name))
      throw Error::Usage(fmt::format("two optimizer groups are called {}", name), "Give each a name of its own.");
    groups.push_back(
        {name, group.Has("--threads") ? static_cast<int>(std::min<int64_t>(group.Positive("--threads", 1), 1024)) : 0,
         group.Parsed("--memory", ParseBytes).value_or(0),
         group.Choice<Group::Order>("--policy",
                                    {{"quota", Group::Order::kQuota}, {"balanced", Group::Order::kBalanced}})});
  }
  return groups;
}

Upkeep::Options UpkeepIn(const Config& config, const std::deque<Pipeline>& pipelines) {
  const Arguments optimizer =
      config.Optimizer({{"--tables", "NAME", "", Option::kRepeated}, {"--poll-interval", "DURATION"}});
  Upkeep::Options options{.groups = GroupsIn(config)};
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
  if (!config.OptimizerHas("tables"))
    options.tables.assign_range(pipelines | std::views::transform(&Pipeline::table_name));
  if (pipelines.empty() && !optimizer.Has("--tables")) {
    throw Error::Usage("the configuration has nothing to run",
                       R"(Add a [[pipeline]], or an [optimizer] with tables = ["shop.*"].)");
  }
  return options;
}

std::deque<Pipeline> PipelinesIn(const Session& session, bool may_follow) {
  std::deque<Pipeline> pipelines;
  std::set<std::string> names;
  for (const Arguments& arguments : session.config().Pipelines(Pipeline::Options())) {
    const Pipeline& pipeline =
        pipelines.emplace_back(session, arguments, may_follow && arguments.Flag("--follow", true));
    if (!names.insert(pipeline.name()).second)
      throw Error::Usage(fmt::format("two pipelines are called {}", pipeline.name()), "Give each a name of its own.");
  }
  return pipelines;
}

class Service {
 public:
  Service(const Session& session, bool may_follow)
      : session_(session),
        pipelines_(PipelinesIn(session, may_follow)),
        options_(UpkeepIn(session.config(), pipelines_)),
        for_pipelines_(session.environment().WithShare(
            session.environment().pool, ShareOut(session.environment(), pipelines_.size(), options_.groups))),
        upkeep_(session.environment(), options_, log_) {}

  void Preview() {
    for (Pipeline& pipeline : pipelines_) {
      Json& entry = report_["pipelines"].emplace_back(
          Json{{"name", pipeline.name()}, {"table", pipeline.table_name().ToString()}});
      Guarded("pipeline " + pipeline.name(), entry, [&] {
        pipeline.Open(for_pipelines_);
        const iceberg::Type row = pipeline.Preview();
        Say(fmt::format("pipeline {} would write to {}{}\n", pipeline.name(), pipeline.table_name().ToString(),
                        pipeline.table().exists() ? "" : ", a new table"));
        entry["columns"] = Json::array();
        for (const iceberg::Field& field : row.fields) {
          entry["columns"].push_back({{"name", field.name}, {"type", ToString(field.type)}});
          Say(fmt::format("  {} {}\n", field.name, ToString(field.type)));
        }
      });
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
    if (!once) {
      upkeep_.Start();
      log_.say(fmt::format("running {}, and keeping {} optimized", Counted(std::ssize(pipelines_), "pipeline"),
                           Counted(std::ssize(upkeep_.Tables()), "table")));
    }
    RunPipelines(stop);
    // With every pipeline at its end, only tables that others write can change any more.
    if (!once && session_.config().OptimizerHas("tables") && !(options_.tables.empty() && options_.patterns.empty())) {
      while (SleepUnlessStopped(stop, std::chrono::hours(1))) continue;
    }
    upkeep_.Stop();
    if (!stop.stop_requested()) upkeep_.CatchUp(stop);

    for (const auto& [name, kept] : upkeep_.Reports()) {
      Json& entry = report_["tables"].emplace_back(Json{{"table", name.ToString()}});
      entry.update(kept.work.ToJson());
      entry.update({{"snapshots_expired", kept.snapshots_expired},
                    {"files_deleted", kept.files_deleted},
                    {"error", kept.error}});
      Say(fmt::format("{}: {}\n", name.ToString(),
                      kept.error     ? "failed"
                      : !kept.exists ? "does not exist"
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
    if (upkeep_.FindGroup(policy.group) == nullptr)
      return Say(fmt::format("{}: is for the group {}\n", name.ToString(), policy.group));
    const optimize::Report report =
        policy.enabled ? optimize::Optimize(table, {.is_asked_for = false, .dry_run = true}) : optimize::Report();
    const auto cleaning = optimize::CleaningPolicy::Of(table.metadata().properties);
    const auto cleaned =
        cleaner.Clean(table, cleaning, {cleaning.expires_in_background, cleaning.deletes_orphans, /*dry_run=*/true});
    entry.update({{"plans", PlansToJson(table, report.plans)}, {"cleaning", ToJson(cleaned)}});
    Say(policy.enabled ? DescribePlans(table, report) : name.ToString() + ": has self-optimizing turned off\n");
    Say(DescribeCleaning(table, cleaned, /*dry_run=*/true));
  }

  void RunPipelines(const std::stop_token& stop) {
    std::vector<Json> entries(pipelines_.size());
    std::vector<std::jthread> threads;
    for (auto&& [pipeline, entry] : std::views::zip(pipelines_, entries)) {
      entry = {{"name", pipeline.name()}, {"table", pipeline.table_name().ToString()}};
      Connect(pipeline, upkeep_, stop);
      threads.emplace_back([this, &pipeline, &entry] {
        Guarded(fmt::format("pipeline {} stopped", pipeline.name()), entry, [&] {
          pipeline.Open(for_pipelines_);
          pipeline.Run();
        });
      });
    }
    threads.clear();
    for (auto&& [pipeline, entry] : std::views::zip(pipelines_, entries)) {
      entry.update({{"records", pipeline.report().records}, {"commits", pipeline.report().commits}});
      report_["pipelines"].push_back(entry);
      Say(fmt::format("pipeline {}: {}{}\n", pipeline.name(), pipeline.Describe(),
                      entry["error"].is_null() ? "" : ", and failed"));
    }
  }

  void Conclude() const {
    if (report_["tables"].empty() && !options_.patterns.empty()) PrintNotice("no table matches the optimizer's tables");
    if (session_.wants_json()) PrintJson(report_);
    if (failures_ > 0)
      throw Error(fmt::format("{} of the pipelines and tables failed", failures_.load()), "The errors are above.");
  }

  const Session& session_;
  const service::Log log_ = TerminalLog(session_.environment().clock);
  std::deque<Pipeline> pipelines_;
  Upkeep::Options options_;
  const table::Environment for_pipelines_;
  Upkeep upkeep_;
  Json report_ = {{"pipelines", Json::array()}, {"tables", Json::array()}};
  std::atomic<int> failures_;
};

void RunService(Session& session, const Arguments& arguments) {
  const bool once = arguments.Flag("--once");
  const bool dry_run = arguments.Flag("--dry-run");
  if (once && dry_run) throw Error::Usage("--once and --dry-run do not go together", "Give one of them.");
  Service service(session, /*may_follow=*/!once && !dry_run);
  dry_run ? service.Preview() : service.Run(once);
}

}  // namespace

Command RunCommand() {
  return {
      .name = "run",
      .summary = "Run the pipelines of a meltrun.toml, and keep its tables optimized and clean.",
      .examples = "  meltrun run\n  meltrun run examples/meltrun.toml --dry-run",
      .options = {{"CONFIG", "", "The file (default: meltrun.toml)"},
                  {"--once", "", "Read the sources to their present end, do what is due, and exit"},
                  {"--dry-run", "", "Check the file, and show the columns and what would be optimized or deleted"}},
      .run = RunService,
  };
}

}  // namespace meltrun::cli
