#include <gmock/gmock.h>

#include "simulation/foreign.h"
#include "simulation/scenario.h"

namespace meltrun::simulation {
namespace {

// Two writers of one topic, an optimizer, a cleaner and another engine, all at once and under faults.
class Simulation : public Scenario {
 public:
  using Scenario::Scenario;

  void Run() {
    world.next_fault = [this, per_thousand = dice.Among({0, 5, 20})] {
      world.Require(world.trace.size() < 100'000, [] { return "it does not end"; });
      if (dice.Below(1000) >= per_thousand) return Fault::kNone;
      return dice.Among({Fault::kRefused, Fault::kUnanswered, Fault::kLate, Fault::kThrottled, Fault::kCrash});
    };
    std::vector<std::function<void()>> actors = {[this] { Write("writer", 3); }};
    const auto maybe = [&](std::function<void()> actor) {
      if (dice.Below(4) != 0) actors.push_back(std::move(actor));
    };
    maybe([this] { Write("second writer", 2); });
    maybe([this] { InBackground("optimizer", std::bind_front(&Simulation::OptimizeSomehow, this)); });
    maybe([this] { InBackground("cleaner", std::bind_front(&Simulation::CleanSomehow, this)); });
    maybe([this] { InBackground("other engine", std::bind_front(&Simulation::Meddle, this)); });
    maybe([this] { Delay(); });
    world.scheduler.Run(actors);
    RequireProgress();
  }

 private:
  bool goes_on() const { return runs_left_ > 0 && world.violation.empty(); }

  // Only a fault, another writer, a rollback or a stall may fail it.
  void Write(const std::string& name, int64_t runs) {
    for (runs_left_ += runs; runs > 0; --runs, --runs_left_) {
      world.scheduler.Rest(dice.Below(30));
      Produce(2 + dice.Below(10));
      Process process(world, name, dice.Below(2), dice.Among({kGiB, 64 * kKiB}));
      const bool had_lost_positions = referee.has_lost_positions();
      const int64_t started_ms = world.clock.NowMs();
      const int64_t losses = referee.losses();
      try {
        Ingest(process);
      } catch (const std::exception& failure) {
        const auto* error = dynamic_cast<const Error*>(&failure);
        const bool is_fenced = error != nullptr && error->kind() == ErrorKind::kOvertaken;
        const std::string message = failure.what();
        world.tally["a fenced writer"] += is_fenced ? 1 : 0;
        world.Note(fmt::format("{} fails: {}", name, message));
        const bool is_lost = (had_lost_positions || referee.losses() > losses) && message.contains("rolled back");
        const bool has_stalled =
            Millis(world.clock.NowMs() - started_ms) > std::chrono::days(1) && message.contains("a day ago");
        world.Require(is_fenced || is_lost || has_stalled || message.contains(kInjected),
                      [&] { return "a writer has failed: " + message; });
      }
    }
  }

  // Such work may fail, as others take its files away, but not on a bug.
  void InBackground(const std::string& name, const std::function<void(table::Table&)>& work) {
    do {
      world.scheduler.Rest(10 + dice.Below(60));
      Process process(world, name, dice.Below(2));
      try {
        const catalog::TableName table_name = Model::Tables().at(dice.Below(6) == 0 ? 1 : 0);
        table::Table table(process.environment, table_name, process.catalog.Load(table_name, std::nullopt));
        if (table.current_snapshot() != nullptr) work(table);
      } catch (const std::exception& error) {
        const std::string message = error.what();
        world.Note(fmt::format("{} fails: {}", name, message));
        const auto says = [&](const char* part) { return message.contains(part); };
        world.Require(std::ranges::any_of(
                          std::array{kInjected, "does not exist", "undid the work", "rolled back", "a day ago"}, says),
                      [&] { return fmt::format("the {} has failed: {}", name, message); });
      }
    } while (goes_on());
  }

  void OptimizeSomehow(table::Table& table) {
    using enum optimize::Mode;
    Optimize(table, dice.Among<std::optional<optimize::Mode>>({std::nullopt, kMinor, kMinor, kMajor, kFull}));
  }

  void CleanSomehow(table::Table& table) {
    Clean(table, cleaners_[table.name()], 1 + dice.Below(4), dice.Among({Millis(0), Millis(1000)}));
  }

  void Meddle(table::Table& table) {
    switch (dice.Below(4)) {
      case 0: return ExpireForeign(table, referee, 1 + dice.Below(2));
      case 1: return void(world.tally["a rollback"] += RollBackForeign(table, 1 + dice.Below(2)) ? 1 : 0);
      default: return CompactForeign(table);
    }
  }

  // Commits arrive late, and processes stall for days.
  void Delay() {
    do {
      world.scheduler.Rest(1 + dice.Below(20));
      if (!world.late_commits.empty()) {
        world.LandLateCommit();
      } else if (world.committing.empty() && dice.Below(8) == 0) {
        world.Note("four days pass");
        world.clock.Sleep(std::chrono::days(4));
      }
    } while (goes_on());
  }

  int64_t runs_left_ = 0;
  std::map<catalog::TableName, optimize::Cleaner> cleaners_;
};

// MELTRUN_FIRST_SEED=N MELTRUN_SEEDS=1 replays one.
TEST(Simulated, EveryCommitKeepsThePromisesAndAllEndsWell) {
  const int first = test::FirstSeed();
  const int count = test::SeedCount(300);
  std::map<std::string, int64_t> tally;
  for (int seed = first; seed < first + count; ++seed) {
    Simulation simulation(seed);
    simulation.Run();
    ASSERT_TRUE(simulation.world.violation.empty()) << "seed " << seed << ": " << simulation.world.violation;
    for (const auto& [what, times] : simulation.world.tally) tally[what] += times;
  }
  fmt::print("{} seeds: {}\n", count, tally);
  if (count < 300) return;
  for (const char* what : {"append", "overwrite", "delete", "replace", "foreign replace", "a rollback",
                           "a fenced writer", "a late commit lands", "a late commit is refused"})
    EXPECT_GT(tally[what], 0) << what;
}

TEST(Simulated, ASeedAlwaysGivesTheSameRun) {
  const auto trace_of = [](int seed) {
    Simulation simulation(seed);
    simulation.Run();
    return simulation.world.trace;
  };
  for (int seed = 0; seed < 10; ++seed) EXPECT_EQ(trace_of(seed), trace_of(seed)) << seed;
}

}  // namespace
}  // namespace meltrun::simulation
