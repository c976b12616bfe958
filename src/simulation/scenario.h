#pragma once

#include "ingest/pipeline.h"
#include "optimize/clean/cleaner.h"
#include "optimize/optimizer.h"
#include "simulation/referee.h"

namespace meltrun::simulation {

// A world with two tables, whose settings its seed chooses, and what meltrun does to them.
class Scenario {
 public:
  explicit Scenario(uint64_t seed) : world(seed) {
    // Positions this long are kept in manifest lists.
    model.topic.name_padding = dice.Among({0, 0, 0, 2500});
    for (const catalog::TableName& name : Model::Tables())
      routes_.push_back(test::RouteTo(name.ToString(), world.clock));
    routes_[0].decode.write_mode = ingest::WriteMode::kUpsert;
    routes_[0].decode.key = {"id"};
    routes_[0].write.new_table = {.format_version = dice.Among({2, 3, 3}),
                                  .partition_by = dice.Among({"", "", "truncate(15, value)", "bucket(2, id)"}),
                                  .properties = {{"write.metadata.previous-versions-max", dice.Among({"1", "100"})},
                                                 {"commit.manifest.min-count-to-merge", dice.Among({"3", "100"})},
                                                 {"self-optimizing.minor.trigger.file-count", "2"},
                                                 {"self-optimizing.execute.num-retries", "1"}}};
    routes_[1].headers = {{"kind", "rare"}};
  }

  void Produce(int64_t count) {
    for (int64_t i = 0; i < count; ++i) model.Extend(dice);
  }

  // From the stored positions to the topic's end.
  void Ingest(Process& process) {
    std::vector<ingest::Route> routes = routes_;
    routes[0].write.deletes =
        dice.Below(100) < equality_percent_ ? table::DeleteMode::kEquality : table::DeleteMode::kPosition;
    ingest::Router router(process.environment, "simulated", routes);
    test::Log log(model.topic, dice);
    log.before_fetch = [&] { process.link.Call("fetch", [](bool) {}); };
    log.on_acknowledge = std::bind_front(&Referee::CheckAcknowledged, &referee);
    log.Open(router);
    ingest::Report report;
    RunPipeline(log, router, process.environment, {.commit_rows = 2 + dice.Below(8)}, report);
  }

  static void Optimize(table::Table& table, std::optional<optimize::Mode> mode) {
    optimize::Optimize(table, {.mode = mode});
  }

  static void Clean(table::Table& table, optimize::Cleaner& cleaner, int64_t kept_count, Millis age_max = {}) {
    optimize::CleaningPolicy policy = optimize::CleaningPolicy::Of(table.metadata().properties);
    policy.retention = {.age_max = age_max, .count_min = kept_count};
    cleaner.Clean(table, policy, {.deletes_orphans = true});
  }

  // For each table that has a snapshot.
  static void OnTables(Process& process, const std::function<void(table::Table&)>& work) {
    for (const catalog::TableName& name : Model::Tables()) {
      table::Table table(process.environment, name, process.catalog.Load(name, std::nullopt));
      if (table.current_snapshot() != nullptr) work(table);
    }
  }

  // Without faults, one run of each command leaves all rows, in few files, and nothing else.
  void RequireProgress() try {
    world.next_fault = [] { return Fault::kNone; };
    while (!world.late_commits.empty()) world.LandLateCommit();
    if (referee.has_lost_positions()) return void(++world.tally["a stop after a rollback"]);
    Process process(world, "the last process");
    Ingest(process);
    for (const auto& [number, name] : std::views::enumerate(Model::Tables())) {
      // Where a table has no position, another may vouch that there was nothing for it.
      const Model::Offsets offsets = referee.OffsetsOf(number);
      const auto is_done = [&](size_t partition) {
        return offsets.at(partition) == model.end().at(partition) || offsets.at(partition) == 0;
      };
      world.Require(is_done(0) && is_done(1) && model.RowsAt(name, offsets) == model.RowsAt(name, model.end()),
                    [&] { return fmt::format("{} is at {}, not {}", name.ToString(), offsets, model.end()); });
    }
    OnTables(process, [&](table::Table& table) {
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
    world.Require(false, [&] { return fmt::format("without faults: {}", error.what()); });
  }

  World world;
  test::Dice& dice = world.dice;
  Model model;
  Referee referee{world, model};

 private:
  std::vector<ingest::Route> routes_;
  const int64_t equality_percent_ = dice.Among({0, 50, 100});
};

}  // namespace meltrun::simulation
