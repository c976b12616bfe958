#include "base/text.h"
#include "base/units.h"
#include "cli/items.h"
#include "cli/live_options.h"
#include "cli/pipeline_options.h"
#include "cli/stored_connectors.h"
#include "cli/terminal.h"
#include "live/directory.h"
#include "pipeline/stored_pipeline.h"
#include "service/reports/pipeline_report.h"

namespace meltrun::cli {
namespace {

using ingest::PipelineState;
using ingest::StoredPipeline;

// The stored pipelines, and those of meltrun.toml that have no table yet. With a NAME argument, only that one.
std::map<std::string, StoredPipeline> PipelinesNamed(const Session& session, const Arguments& arguments) {
  std::map<std::string, StoredPipeline> pipelines = StoredPipeline::FindAll(session.environment());
  for (const PipelineArguments& given : session.config().Pipelines())
    pipelines.try_emplace(PipelineNameIn(given), PipelineNameIn(given));
  if (!arguments.Has("NAME")) return pipelines;
  const std::string name = arguments.Text("NAME");
  if (!pipelines.contains(name)) {
    throw Error(fmt::format("there is no pipeline {}", name),
                SuggestAmong(name, {std::from_range, pipelines | std::views::keys}, "pipelines"), ErrorKind::kNotFound);
  }
  std::erase_if(pipelines, [&](const auto& one) { return one.first != name; });
  return pipelines;
}

StoredPipeline OnePipeline(const Session& session, const Arguments& arguments) {
  const std::map<std::string, StoredPipeline> pipelines = PipelinesNamed(session, arguments);
  if (pipelines.size() != 1)
    throw Error::Usage("say which pipeline",
                       pipelines.empty() ? "There is none yet."
                                         : fmt::format("They are: {}.", fmt::join(pipelines | std::views::keys, ", ")));
  const StoredPipeline& pipeline = pipelines.begin()->second;
  if (pipeline.tables().empty())
    throw Error(fmt::format("pipeline {} has written no table yet, and its tables are where its state is kept",
                            pipeline.name()),
                "To start it elsewhere in a topic, use start_from.");
  return pipeline;
}

// The pipeline, once its processes have committed what they have read. Readers have seen those rows, and a command that
// moves or removes its positions would discard them.
StoredPipeline CommittedPipeline(const Session& session, const Arguments& arguments) {
  const StoredPipeline pipeline = OnePipeline(session, arguments);
  live::Directory writers(session.environment(), ReaderTokenIn(session.settings()));
  const bool has_committed =
      DemandOfAll(writers, live::Request::Want::kCommit, *pipeline.tables()[0], std::chrono::minutes(2));
  return has_committed ? OnePipeline(session, arguments) : pipeline;
}

void Tell(const Session& session, const StoredPipeline& pipeline, const std::string& words, Json facts) {
  facts["name"] = pipeline.name();
  if (session.wants_json()) return PrintJson(facts);
  Print(fmt::format("pipeline {}: {}\n", pipeline.name(), words));
}

Json StatusOf(Session& session, const StoredPipeline& pipeline, const Arguments& arguments) {
  const auto connector = ConnectorFor(pipeline.name(), pipeline.state(), session, arguments);
  Json status = service::StatusOf(pipeline, connector->address());
  try {
    connector->AddLag(pipeline, status);
  } catch (const Error& error) {
    PrintNotice(fmt::format("the lag of pipeline {} is not known: {}", pipeline.name(), error.what()));
  }
  return status;
}

// Says nothing of a table that is in order.
void ShowStateOfTable(const Json& table) {
  const auto shown = [&](const char* name) { return Shown(name, table[name]); };
  if (!table["last_repair"].is_null()) Print(fmt::format("{}: repaired at {}\n", shown("table"), shown("last_repair")));
  if (table["state"] == "active") return;
  Print(fmt::format("{}: {}, because {}\n", shown("table"), shown("state"), shown("reason")));
  if (!table["copied_share"].is_null()) {
    Print(fmt::format("  {:.0f}% done, {}{}\n", 100 * table["copied_share"].get<double>(),
                      Counted(table["copied_rows"], "row"),
                      table["expected_end_at"].is_null() ? "" : "; expected to end at " + shown("expected_end_at")));
  }
  if (!table["remedy"].is_null()) Print(fmt::format("  {}\n", shown("remedy")));
}

void ShowStatus(Session& session, const Arguments& arguments) {
  Json all = Json::array();
  for (const auto& [name, pipeline] : PipelinesNamed(session, arguments))
    all.push_back(StatusOf(session, pipeline, arguments));
  if (session.wants_json()) return PrintJson(all);
  if (all.empty()) return Print("there are no pipelines\n");
  for (const Json& status : all) {
    const auto shown = [&](const char* name) { return Shown(name, status[name]); };
    const std::string tables =
        status["tables"].size() > 3 ? Counted(std::ssize(status["tables"]), "table") : shown("tables");
    Print(fmt::format("{}{}: {}, from {}{}{}\n", &status == &all[0] ? "" : "\n", shown("name"), shown("state"),
                      shown("source"), tables.empty() ? "" : " to ", tables));
    if (!status["sample_rate"].is_null()) Print(fmt::format("sample rate: {}\n", status["sample_rate"].dump()));
    if (!status["last_error"].is_null())
      Print(fmt::format("last error, at {}: {}\n", shown("last_error_at"), shown("last_error")));
    if (!status["partitions"].empty())
      PrintItems(session, status["partitions"], {"topic", "partition", "offset", "end", "lag"});
    if (!status["slot"].is_null())
      PrintItems(session, Json::array({status["slot"]}), {"name", "state", "lsn", "lag_bytes", "retained_bytes"});
    if (const Json* warning = FindMember(status["slot"], "warning"))
      Print(fmt::format("warning: {}\n", Shown("warning", *warning)));
    std::ranges::for_each(status["table_states"], ShowStateOfTable);
  }
}

void SetPaused(bool is_paused, Session& session, const Arguments& arguments) {
  StoredPipeline pipeline = OnePipeline(session, arguments);
  pipeline.SetPaused(is_paused);
  Tell(session, pipeline, is_paused ? "paused; a running one first commits what it has read" : "resumed",
       {{"paused", is_paused}});
}

void SetSampleRate(Session& session, const Arguments& arguments) {
  const std::optional<double> rate =
      arguments.Text("--rate") == "default" ? std::nullopt : arguments.Parsed("--rate", ParseRate);
  StoredPipeline pipeline = OnePipeline(session, arguments);
  pipeline.ChangeState([&](PipelineState& state) { state.sample_rate = rate; });
  Tell(session, pipeline,
       rate ? fmt::format("its routes that sample now take {}", *rate) : "its routes sample as they are configured",
       {{"sample_rate", rate}});
}

void Seek(Session& session, const Arguments& arguments) {
  const ingest::Connector::SeekTarget target{
      arguments.Text("--to"), arguments.Has("--topic") ? std::optional(arguments.Text("--topic")) : std::nullopt,
      arguments.Parsed("--partition", ParseInteger), arguments.Flag("--forward-only")};
  StoredPipeline pipeline = CommittedPipeline(session, arguments);
  const Json moves = ConnectorFor(pipeline.name(), pipeline.state(), session, arguments)->Seek(pipeline, target);
  if (moves.is_null())
    throw Error(fmt::format("pipeline {} does not read a topic", pipeline.name()),
                pipeline.state().is_mirror ? "To copy its tables again, use pipeline resnapshot."
                                           : "To read its input again, roll its table back.");
  Tell(session, pipeline, "moved; the rows of its tables are as they were", {{"partitions", moves}});
  if (!session.wants_json()) PrintItems(session, moves, {"topic", "partition", "from", "to"});
}

void Resnapshot(Session& session, const Arguments& arguments) {
  StoredPipeline pipeline = OnePipeline(session, arguments);
  if (!pipeline.state().is_mirror) throw Error(fmt::format("pipeline {} does not mirror a database", pipeline.name()));
  std::vector<std::string> all;
  for (const auto& table : pipeline.tables()) all.push_back(table->name().ToString());
  const std::vector<std::string> names = arguments.Has("--table") ? NamesIn(arguments.All("--table")) : all;
  for (const std::string& name : names) {
    if (!std::ranges::contains(all, name))
      throw Error(fmt::format("pipeline {} does not write {}", pipeline.name(), name),
                  SuggestAmong(name, all, "tables"));
  }
  pipeline.Resnapshot({std::from_range, names | std::views::transform(catalog::TableName::Parse)});
  Tell(session, pipeline,
       fmt::format("{} will be copied again, as soon as it runs",
                   names.size() == 1 ? names[0] : Counted(std::ssize(names), "table")),
       {{"tables", names}});
}

void DropPipeline(Session& session, const Arguments& arguments) {
  StoredPipeline pipeline = CommittedPipeline(session, arguments);
  ConnectorFor(pipeline.name(), pipeline.state(), session, arguments)->Drop(pipeline, arguments.Flag("--force"));
  Tell(session, pipeline, "dropped; its tables remain", {{"dropped", true}});
}

}  // namespace

Command PipelineCommand() {
  const auto options = [](std::vector<Option> more = {}) {
    more.insert(more.begin(), {"NAME", "", "The pipeline's name, which is its table's unless it was given one"});
    return WithSourceCommandOptions(std::move(more));
  };
  return {
      .name = "pipeline",
      .summary = "Show and steer pipelines, whether or not they are running.",
      .subcommands = {
          {.name = "status",
           .summary = "Show each one's state, lag by partition and last error.",
           .examples = "  meltrun pipeline status\n  meltrun pipeline status shop --json",
           .options = options(),
           .run = ShowStatus},
          {.name = "pause",
           .summary = "Stop reading until it is resumed.",
           .examples = "  meltrun pipeline pause shop",
           .options = options(),
           .run = std::bind_front(SetPaused, true)},
          {.name = "resume",
           .summary = "Go on after a pause or a failure.",
           .examples = "  meltrun pipeline resume shop",
           .options = options(),
           .run = std::bind_front(SetPaused, false)},
          {.name = "seek",
           .summary = "Go on from another place in the topic. Records are skipped, or applied again.",
           .examples = "  meltrun pipeline seek shop --to earliest\n  meltrun pipeline seek shop --topic orders "
                       "--partition 3 --to 813",
           .options = options(
               {{"--to", "PLACE", "An offset, earliest, latest, TIME, group:NAME or offsets:FILE", Option::kRequired},
                {"--topic", "NAME", "Only in this topic"},
                {"--partition", "N", "Only in this partition"},
                {"--forward-only", "", "Move no table back"}}),
           .run = Seek},
          {.name = "sample",
           .summary = "Change the rate of its routes that sample.",
           .examples = "  meltrun pipeline sample clicks --rate 0.01",
           .options =
               options({{"--rate", "RATE", "From 0 to 1, or default for the configured one", Option::kRequired}}),
           .run = SetSampleRate},
          {.name = "resnapshot",
           .summary = "Have tables copied from their database again. Each keeps its rows until the copy replaces them.",
           .examples = "  meltrun pipeline resnapshot shop --table shop.orders",
           .options = options({{"--table", "NAME", "Only these (default: all)", Option::kRepeated}}),
           .run = Resnapshot},
          {.name = "drop",
           .summary = "End it, and forget its place in its topics or remove its slot. Its tables remain.",
           .examples = "  meltrun pipeline drop shop",
           .options = options({{"--force", "", "Even if its slot cannot be reached"}}),
           .run = DropPipeline}}};
}

}  // namespace meltrun::cli
