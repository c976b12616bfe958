#pragma once

#include <absl/cleanup/cleanup.h>

#include "optimize/clean/cleaner.h"
#include "optimize/optimizer.h"
#include "simulation/live_reads.h"
#include "simulation/mirror.h"
#include "simulation/topic.h"

namespace meltrun::simulation {

enum class SourceKind { kTopic, kDatabase };

// A world with a source and a referee, and the things that meltrun can do in it. The seed chooses the tables' settings.
class Scenario {
 public:
  Scenario(uint64_t seed, SourceKind source, CatalogKind catalog) : world(seed, catalog), model(NewModel(source)) {}

  // Adds at least `count` changes to the source.
  void Produce(int64_t count) const {
    while (count > 0) count -= model->Extend();
  }

  // Runs the pipeline with a Driver, from the stored positions to the source's end. If `stop` is given, it follows the
  // source until then instead, and the source keeps growing. With `is_live`, it then answers readers.
  void Ingest(Process& process, const std::optional<std::stop_token>& stop = std::nullopt, bool is_live = false) {
    ingest::PipelineDefinition pipeline{.name = kPipeline, .follows = stop.has_value(), .is_service = stop.has_value()};
    pipeline.options = {.freshness = Millis(dice.Among({200, 1000, 10'000})),
                        .commit_rows = stop && dice.Below(3) == 0 ? INT64_MAX : 3 + dice.Below(8),
                        .stop = stop.value_or(std::stop_token())};
    bool has_failed = false;
    bool is_dropped = false;
    std::optional<int64_t> revision;  // Of the pipeline's state, when the last attempt began.
    pipeline.complain = [&](const Error& error) {
      has_failed = true;
      if (!process.link.has_crashed()) world.Count(RestartAfter(error.what()));
    };
    pipeline.notify = [&](const std::string& message) {
      is_dropped = message.contains("dropped");
      if (revision) world.Count(is_dropped ? "a drop is seen" : "a pause is seen");
    };
    SourceHooks hooks = HooksFor(process, pipeline.follows);
    hooks.on_open = [&](const ingest::FeedContext& context) {
      const int64_t now = context.destinations.state().value_or(ingest::PipelineState()).revision;
      if (revision && now > *revision && !has_failed) world.Count("a restart after a command");
      revision = now;
      has_failed = false;
    };
    model->Connect(pipeline, NewRoutes(), std::move(hooks));
    std::string writer_id;
    const absl::Cleanup leave = [&] { writers.erase(writer_id); };
    if (stop && is_live) {
      const auto clock = std::make_shared<Link>(world, "publisher", process.link.NowMs() - world.clock.NowMs());
      pipeline.options.promises.live = kLive;
      pipeline.options.readers = std::make_shared<ingest::TailPublisher>(*clock, pipeline.options.promises);
      const auto responder = std::make_shared<live::Responder>(world.sql, pipeline);
      writers[writer_id = responder->id()] = {clock, responder, &process.link};
    }
    ingest::Driver(process.environment, std::move(pipeline)).Run();
    world.Require(!stop || stop->stop_requested() || is_dropped, [] { return "a pipeline has ended unasked"; });
  }

  // The pipeline as a command finds it, or nothing if no table stores it.
  static std::optional<ingest::StoredPipeline> FindPipeline(Process& process) {
    auto pipelines = ingest::StoredPipeline::FindAll(process.environment);
    if (pipelines.empty()) return std::nullopt;
    return std::move(pipelines.at(kPipeline));
  }

  static void Optimize(table::Table& table, std::optional<optimize::Mode> mode) {
    optimize::Optimize(table, {.mode = mode});
  }

  // Expires the snapshots older than `age_max` but for the last `kept_count`, and deletes orphan files.
  static void Clean(table::Table& table, optimize::Cleaner& cleaner, int64_t kept_count, Millis age_max = {}) {
    optimize::CleaningPolicy policy = optimize::CleaningPolicy::Of(table.metadata().properties);
    policy.retention = {.age_max = age_max, .count_min = kept_count};
    cleaner.Clean(table, policy, {.deletes_orphans = true});
  }

  // Calls `work` for each table that has a snapshot.
  void OnTables(Process& process, const std::function<void(table::Table&)>& work) const {
    for (const catalog::TableName& name : model->tables()) {
      table::Table table(process.environment, name, process.catalog->Load(name, std::nullopt));
      if (table.current_snapshot() != nullptr) work(table);
    }
  }

  // Ends the faults, and requires that one run of each command then finishes the work: the tables have all rows, in few
  // files, and the store has no other file.
  void RequireProgress() try {
    world.next_fault = [](bool) { return Fault::kNone; };
    while (!world.late_commits.empty()) world.LandLateCommit();
    Process process(world, "the last process");
    if (auto pipeline = FindPipeline(process); pipeline && pipeline->state().is_paused) pipeline->SetPaused(false);
    if (referee.has_lost_positions()) return world.Count("a stop after a rollback");
    if (checks_live_reads) RequireLiveRows();
    Ingest(process);
    RequireAllRows();
    OnTables(process, [&](table::Table& table) {
      const auto state = ingest::PipelineState::In(table, kPipeline);
      world.Require(!state || (!state->needs_copy && !state->hold), [] { return "a copy has not been made"; });
      Optimize(table, optimize::Mode::kFull);
      const table::LiveFiles files = ListFiles(table, table.current_snapshot());
      world.Require(files.data.size() <= 2 && files.deletes.empty(), [] { return "a full pass has left work"; });
      world.clock.Sleep(std::chrono::days(4));
      optimize::Cleaner cleaner;
      Clean(table, cleaner, /*kept_count=*/1);
      world.Require(table.metadata().snapshots.size() == 1, [] { return "cleaning has left snapshots"; });
    });
    const std::vector<std::string> orphans = referee.Orphans();
    world.Require(orphans.empty(), [&] { return fmt::format("cleaning has left {}", orphans); });
  } catch (const std::exception& error) {
    NoteLastFailure(error);
  }

  World world;
  test::Dice& dice = world.dice;
  const std::unique_ptr<Model> model;
  Referee referee{world, *model};
  RunningWriters writers;
  bool checks_live_reads = false;  // Whether RequireProgress has a reader too.

 private:
  static constexpr Millis kLive = std::chrono::seconds(1);

  // Without faults, a command may fail for one reason: any commit, such as one that resumes a pipeline or stores a
  // hold, may push out the last metadata file that showed a table's history.
  void NoteLastFailure(const std::exception& error) {
    if (referee.has_lost_positions()) world.Abandon("a stop after a rollback");
    world.Require(false, [&] { return fmt::format("without faults: {}", error.what()); });
  }

  // A sync must give a reader all that the source had, and so must the passing of --live.
  void RequireLiveRows() {
    const std::stop_source stop;
    const auto checked = [&](const std::function<void()>& work) {
      try {
        work();
      } catch (const std::exception& error) {
        NoteLastFailure(error);
      }
      stop.request_stop();
    };
    const auto write = [&] {
      Process process(world, "the last writer");
      Ingest(process, stop.get_token(), /*is_live=*/true);
    };
    const auto read = [&] {
      LiveReads reads(world, *model, referee, writers);
      world.scheduler.Rest(400);
      Produce(3);
      reads.ReadAndCheck({.syncs = true}, model->end());
      Produce(3);
      const Model::Offsets end = model->end();
      world.scheduler.Rest(400);
      world.clock.Sleep(kLive);
      reads.ReadAndCheck({}, end);
    };
    is_source_still_ = true;
    world.scheduler.Run({[&] { checked(write); }, [&] { checked(read); }});
  }

  std::unique_ptr<Model> NewModel(SourceKind source) {
    if (source == SourceKind::kTopic) return std::make_unique<TopicModel>(dice);
    return std::make_unique<MirrorModel>(world);
  }

  // The name in the tally of a restart after an error with this message.
  static std::string RestartAfter(const std::string& message) {
    if (message.contains("not known whether")) return "a restart after an unknown outcome";
    if (message.contains(kInjected)) return "a restart after an outage";
    return message.contains("another process has moved") ? "a restart after a lost fence"
                                                         : "a restart after: " + message;
  }

  std::vector<ingest::RecordRoute> NewRoutes() {
    std::vector<ingest::RecordRoute> routes;
    for (const catalog::TableName& name : model->tables())
      routes.push_back(test::RouteTo(name.ToString(), world.clock, routes.size()));
    for (ingest::RecordRoute& route : routes) route.write.summary["meltrun.pipeline"] = kPipeline;
    routes[0].write.new_table = first_table_;
    if (dice.Below(100) < equality_percent_) routes[0].write.deletes = table::DeleteMode::kEquality;
    return routes;
  }

  SourceHooks HooksFor(Process& process, bool follows) {
    const auto fetch = [this, &process, follows] {
      process.link.Call("fetch", [](bool) {});
      if (follows && !is_source_still_ && dice.Below(model->is_mirrored() ? 12 : 5) == 0) Produce(1);
    };
    return {.before_fetch = fetch,
            .await_more = [&process](Millis patience) { process.link.Wait({}, patience); },
            .has_faults = [this] { return !is_source_still_; },
            .on_acknowledge = std::bind_front(&Referee::CheckAcknowledged, &referee),
            .furthest_offset = std::bind_front(&Referee::FurthestOffsetOf, &referee)};
  }

  void RequireAllRows() {
    const Model::Offsets end = model->end();
    for (const auto& [number, name] : std::views::enumerate(model->tables())) {
      // A table of a topic may have no position in a partition, if another vouches that it had nothing for that table.
      const Model::Offsets offsets = referee.ResumedOffsetsOf(number);
      const auto is_done = [&](size_t stream) {
        return offsets.at(stream) == end.at(stream) || (offsets.at(stream) == 0 && !model->is_mirrored());
      };
      world.Require(is_done(0) && is_done(1) && model->RowsAt(name, offsets) == model->RowsAt(name, end),
                    [&] { return fmt::format("{} is at {}, not {}", name.ToString(), offsets, end); });
    }
  }

  bool is_source_still_ = false;  // Whether the source has stopped growing by itself.
  const table::NewTable first_table_{.format_version = dice.Among({2, 3, 3}),
                                     .partition_by = dice.Among({"", "", "truncate(15, value)", "bucket(2, id)"}),
                                     .properties = {{"write.metadata.previous-versions-max", dice.Among({"1", "100"})},
                                                    {"commit.manifest.min-count-to-merge", dice.Among({"3", "100"})},
                                                    {"self-optimizing.minor.trigger.file-count", "2"},
                                                    {"self-optimizing.execute.num-retries", "1"}}};
  const int64_t equality_percent_ = dice.Among({0, 50, 100});  // How many runs write equality deletes.
};

}  // namespace meltrun::simulation
