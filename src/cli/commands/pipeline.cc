#include "base/text.h"
#include "base/units.h"
#include "cli/clusters.h"
#include "cli/items.h"
#include "cli/pipeline_options.h"
#include "cli/route_options.h"
#include "cli/terminal.h"
#include "ingest/control.h"
#include "ingest/postgres/publication.h"
#include "service/reports/pipeline_report.h"

namespace meltrun::cli {
namespace {

using ingest::Offsets;
using ingest::PipelineState;
using ingest::StoredPipeline;

// Those in meltrun.toml too, which may have no table yet. With a NAME, only that one.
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

void Tell(const Session& session, const StoredPipeline& pipeline, const std::string& words, Json facts) {
  facts["name"] = pipeline.name();
  session.wants_json() ? PrintJson(facts) : Print(fmt::format("pipeline {}: {}\n", pipeline.name(), words));
}

Json StatusOf(Session& session, const StoredPipeline& pipeline, const Arguments& arguments) {
  const PipelineState& state = pipeline.state();
  const service::Origin origin{AddressOf(pipeline.name(), state, session, arguments),
                               DatabaseOf(pipeline.name(), state, session, arguments)};
  Json status = service::StatusOf(pipeline, origin);
  try {
    AddLag(pipeline, origin, status);
  } catch (const Error& error) {
    PrintNotice(fmt::format("the lag of pipeline {} is not known: {}", pipeline.name(), error.what()));
  }
  return status;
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
  pipeline.Order([&](PipelineState& state) { state.sample_rate = rate; });
  Tell(session, pipeline,
       rate ? fmt::format("its routes that sample now take {}", *rate) : "its routes sample as they are configured",
       {{"sample_rate", rate}});
}

void Seek(Session& session, const Arguments& arguments) {
  const std::string place = arguments.Text("--to");
  const bool is_offset = place.find_first_not_of("0123456789") == std::string::npos;
  if (!is_offset) At("--to", [&] { ingest::RequirePlace(place); });
  const std::optional<int64_t> number = arguments.Parsed("--partition", ParseInteger);
  StoredPipeline pipeline = OnePipeline(session, arguments);
  const std::optional<ingest::KafkaAddress> address = AddressOf(pipeline.name(), pipeline.state(), session, arguments);
  if (!address)
    throw Error(fmt::format("pipeline {} does not read Kafka", pipeline.name()),
                pipeline.state().postgres ? "To copy its tables again, use pipeline resnapshot."
                                          : "To read files again, roll its table back.");
  ingest::Cluster cluster(*address);
  const ingest::Topics topics = cluster.FindTopics();
  const Offsets beginnings = cluster.Beginnings(topics);
  Offsets offsets = is_offset ? beginnings : cluster.Resolve(place, topics);
  std::erase_if(offsets, [&](const auto& entry) {
    const ingest::Partition& one = entry.first;
    return !beginnings.contains(one) || one.topic != arguments.Text("--topic", one.topic) ||
           one.number != number.value_or(one.number);
  });
  if (offsets.empty())
    throw Error(fmt::format("pipeline {} reads no such partition", pipeline.name()), "See meltrun pipeline status.");
  if (is_offset && offsets.size() > 1)
    throw Error::Usage("an offset is a place in one partition", "Say which with --topic and --partition.");
  if (is_offset) offsets.begin()->second = ParseInteger(place);

  const Offsets ends = cluster.Ends(topics);
  const Offsets before = pipeline.NextOffsets(cluster, topics);
  Json moves = Json::array();
  for (const auto& [partition, offset] : offsets) {
    if (offset < beginnings.at(partition) || offset > ends.at(partition))
      throw Error(fmt::format("{} has no offset {}: it goes from {} to {}", partition.ToString(), offset,
                              beginnings.at(partition), ends.at(partition)));
    moves.push_back({{"topic", partition.topic},
                     {"partition", partition.number},
                     {"from", before.contains(partition) ? Json(before.at(partition)) : Json()},
                     {"to", offset}});
  }
  // Tables may be at different places. What looks like a step forward must not make one of them repeat records.
  const bool looks_forward = std::ranges::all_of(
      offsets, [&](const auto& one) { return before.contains(one.first) && before.at(one.first) < one.second; });
  pipeline.Seek(cluster, topics, offsets, looks_forward || arguments.Flag("--forward-only"));
  Tell(session, pipeline, "moved; the rows of its tables are as they were", {{"partitions", moves}});
  if (!session.wants_json()) PrintItems(session, moves, {"topic", "partition", "from", "to"});
}

void Resnapshot(Session& session, const Arguments& arguments) {
  StoredPipeline pipeline = OnePipeline(session, arguments);
  if (!pipeline.state().postgres) throw Error(fmt::format("pipeline {} does not read PostgreSQL", pipeline.name()));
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

// A slot that is forgotten would fill the server's disk, so the server must answer before anything is.
void DropMirror(Session& session, StoredPipeline& pipeline, const ingest::postgres::Address& address, bool is_forced) {
  using namespace ingest::postgres;
  const std::string by_hand = fmt::format("SELECT pg_drop_replication_slot('{}');", address.slot);
  bool is_forgotten = false;
  try {
    Database database(address.url);
    if (const std::optional<Slot> found = database.FindSlot(address.slot); found && !found->is_ours)
      throw Error(fmt::format("the slot {} is not in the database {}", address.slot, database.name()));
    pipeline.Drop();
    is_forgotten = true;
    const std::optional<Slot> slot =
        database.AwaitIdleSlot(address.slot, session.environment().clock, std::chrono::seconds(30));
    slot && slot->is_ours ? database.DropSlot(address.slot)
                          : PrintNotice(fmt::format("the database {} has no slot {}", database.name(), address.slot));
    Publication(database, address).DropIfKept();
  } catch (const Error& error) {
    if (is_forgotten)
      throw Error(error.what(), fmt::format("The pipeline is dropped. If its slot is still there, run {}", by_hand));
    if (!is_forced)
      throw Error(error.what(),
                  "Give the password in PGPASSWORD, or the whole address with --source. If the server is gone for "
                  "good, add --force.");
    pipeline.Drop();
    PrintNotice(fmt::format("its slot stays, if the server does. To drop that, run {}", by_hand));
  }
}

void DropPipeline(Session& session, const Arguments& arguments) {
  StoredPipeline pipeline = OnePipeline(session, arguments);
  const std::optional<ingest::KafkaAddress> address = AddressOf(pipeline.name(), pipeline.state(), session, arguments);
  const auto database = DatabaseOf(pipeline.name(), pipeline.state(), session, arguments);
  database ? DropMirror(session, pipeline, *database, arguments.Flag("--force")) : pipeline.Drop();
  try {
    if (address) ingest::Cluster(*address).DeleteGroup(address->group());
  } catch (const Error& error) {
    PrintNotice(fmt::format("its consumer group stays until it expires: {}", error.what()));
  }
  Tell(session, pipeline, "dropped; its tables remain", {{"dropped", true}});
}

}  // namespace

Command PipelineCommand() {
  const auto options = [](std::vector<Option> more = {}) {
    more.insert(more.begin(), {"NAME", "", "The pipeline's name, which is its table's unless it was given one"});
    more.push_back({"--source", "URL", "Its PostgreSQL database, with the password"});
    return WithClusterOptions(std::move(more));
  };
  return {.name = "pipeline",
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
               .options = options({{"--to", "PLACE", "An offset, earliest, latest, TIME, group:NAME or offsets:FILE",
                                    Option::kRequired},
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
               .summary = "Have tables copied from PostgreSQL again. Each keeps its rows until the copy replaces them.",
               .examples = "  meltrun pipeline resnapshot shop --table shop.orders",
               .options = options({{"--table", "NAME", "Only these (default: all)", Option::kRepeated}}),
               .run = Resnapshot},
              {.name = "drop",
               .summary = "End it, and forget its place in Kafka or remove its slot. Its tables remain.",
               .examples = "  meltrun pipeline drop shop",
               .options = options({{"--force", "", "Even if its slot cannot be reached"}}),
               .run = DropPipeline}}};
}

}  // namespace meltrun::cli
