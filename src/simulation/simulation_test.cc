#include <gmock/gmock.h>

#include "simulation/foreign.h"
#include "simulation/scenario.h"

namespace meltrun::simulation {
namespace {

// Two writers of one source, a reader, an operator, an optimizer, a cleaner and another engine, all at once and under
// faults.
class Simulation : public Scenario {
 public:
  // Each ten consecutive seeds have every pair of a source and a kind of catalog.
  explicit Simulation(int seed)
      : Scenario(seed, seed % 2 == 0 ? SourceKind::kTopic : SourceKind::kDatabase,
                 kCatalogs.at(seed % kCatalogs.size())) {}

  void Run() {
    world.next_fault = [this, per_thousand = dice.Among({0, 5, 20})](bool is_commit) {
      world.Require(world.trace.size() < 100'000, [] { return "it does not end"; });
      // Commits are few among the calls, and an unknown outcome is the hardest fault to recover from.
      if (is_commit && dice.Below(200) < per_thousand)
        return dice.Among({Fault::kUnanswered, Fault::kLate, Fault::kLate});
      if (dice.Below(1000) >= per_thousand) return Fault::kNone;
      return dice.Among({Fault::kRefused, Fault::kUnanswered, Fault::kLate, Fault::kThrottled, Fault::kCrash});
    };
    std::vector<std::function<void()>> actors = {[this] { Write("writer", 2); }};
    const auto maybe = [&](std::function<void()> actor) {
      if (dice.Below(4) != 0) actors.push_back(std::move(actor));
    };
    maybe([this] { Write("second writer", 1); });
    maybe([this] { InBackground("optimizer", std::bind_front(&Simulation::OptimizeSomehow, this)); });
    maybe([this] { InBackground("cleaner", std::bind_front(&Simulation::CleanSomehow, this)); });
    maybe([this] { InBackground("other engine", std::bind_front(&Simulation::Meddle, this)); });
    maybe([this] { Read(); });
    maybe([this] { Operate(); });
    maybe([this] { Delay(); });
    world.scheduler.Run(actors);
    checks_live_reads = dice.Below(2) == 0;
    RequireProgress();
  }

 private:
  static constexpr std::array kCatalogs = {CatalogKind::kSql, CatalogKind::kRest, CatalogKind::kSql,
                                           CatalogKind::kRestWithoutTransactions, CatalogKind::kSql};

  bool goes_on() const { return runs_left_ > 0 && !world.has_ended(); }

  // Runs the pipeline `runs` times, each in a new process. A crash, a rollback or a stall of days may fail any run. A
  // run that follows its source must restart by itself after any other fault, and after losing to the other writer.
  void Write(const std::string& name, int64_t runs) {
    for (runs_left_ += runs; runs > 0; --runs, --runs_left_) {
      world.scheduler.Rest(dice.Below(30));
      Produce(2 + dice.Below(10));
      Process process(world, name, dice.Below(2), dice.Among({kGiB, 64 * kKiB}));
      const bool had_lost_positions = referee.has_lost_positions();
      const int64_t started_ms = world.clock.NowMs();
      const int64_t losses = referee.losses();
      const bool follows = dice.Below(3) != 0;
      try {
        Ingest(process, follows ? std::optional(process.link.StopAfter(20 + dice.Below(200))) : std::nullopt,
               /*is_live=*/dice.Below(4) != 0);
      } catch (const std::exception& failure) {
        const auto* error = dynamic_cast<const Error*>(&failure);
        const bool is_fenced = error != nullptr && error->kind() == ErrorKind::kOvertaken;
        const std::string message = failure.what();
        world.tally["a fenced writer"] += is_fenced ? 1 : 0;
        world.Note(fmt::format("{} fails: {}", name, message));
        const bool is_lost = (had_lost_positions || referee.losses() > losses) && message.contains("rolled back");
        const bool has_stalled =
            Millis(world.clock.NowMs() - started_ms) > std::chrono::days(1) && message.contains("a day ago");
        const bool is_injected = message.contains(kInjected);
        world.Require(
            is_lost || has_stalled || (follows ? is_injected && process.link.has_crashed() : is_injected || is_fenced),
            [&] { return "a writer has failed: " + message; });
      }
    }
  }

  // Runs `work` in a new process. It may fail, as other actors take its files and snapshots away, but not on a bug.
  void Try(const std::string& name, const std::function<void(Process&)>& work) {
    Process process(world, name, dice.Below(2));
    AllowFaults(name, [&] { work(process); });
  }

  void AllowFaults(const std::string& name, const std::function<void()>& work) try {
    work();
  } catch (const std::exception& error) {
    const std::string message = error.what();
    world.Note(fmt::format("{} fails: {}", name, message));
    const auto says = [&](const char* part) { return message.contains(part); };
    world.Require(
        std::ranges::any_of(std::array{kInjected, "does not exist", "undid the work", "rolled back", "a day ago",
                                       "to unknown snapshot", "no snapshot from the same moment"},
                            says),
        [&] { return fmt::format("the {} has failed: {}", name, message); });
  }

  // Does `work` on random tables, mostly the first, until the writers have finished.
  void InBackground(const std::string& name, const std::function<void(table::Table&)>& work) {
    const std::vector<catalog::TableName> names = model->tables();
    do {
      world.scheduler.Rest(10 + dice.Below(60));
      Try(name, [&](Process& process) {
        const catalog::TableName& chosen = names.at(dice.Below(3) == 0 ? dice.Below(std::ssize(names)) : 0);
        table::Table table(process.environment, chosen, process.catalog->Load(chosen, std::nullopt));
        if (table.current_snapshot() != nullptr) work(table);
      });
    } while (goes_on());
  }

  // Reads live until the writers have finished. A reader stays until it crashes, so that its tails grow by increments.
  void Read() {
    std::optional<LiveReads> reads;
    do {
      world.scheduler.Rest(dice.Below(25));
      if (!reads || reads->has_crashed()) reads.emplace(world, *model, referee, writers);
      AllowFaults("reader", [&] { reads->ReadAndCheck({}); });
    } while (goes_on());
  }

  // Gives commands to the pipeline until the writers have finished. A pause is soon followed by a resume.
  void Operate() {
    bool has_paused = false;
    do {
      world.scheduler.Rest(std::exchange(has_paused, false) ? dice.Below(50) : 40 + dice.Below(200));
      Try("operator", [&](Process& process) {
        std::optional<ingest::StoredPipeline> pipeline = FindPipeline(process);
        if (!pipeline) return;
        const int64_t choice = dice.Below(10);
        has_paused = !pipeline->state().is_paused && choice < 4;
        if (has_paused || pipeline->state().is_paused) {
          pipeline->SetPaused(has_paused);
        } else if (choice < 6) {
          pipeline->Drop();
        } else if (pipeline->state().is_mirror) {
          pipeline->Resnapshot({pipeline->tables().at(dice.Below(std::ssize(pipeline->tables())))->name()});
        } else {
          // No route samples, so this only makes the pipeline restart.
          pipeline->ChangeState([](ingest::PipelineState& state) { state.sample_rate = 0.5; });
        }
      });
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
    const int64_t choice = dice.Below(4);
    if (choice == 0) ExpireForeign(table, referee, 1 + dice.Below(2));
    if (choice == 1 && RollBackForeign(table, 1 + dice.Below(2))) world.Count("a rollback");
    if (choice > 1) CompactForeign(table);
  }

  // Lands the late commits, and now and then lets days pass while the processes stand still.
  void Delay() {
    do {
      world.scheduler.Rest(1 + dice.Below(20));
      if (!world.late_commits.empty()) {
        world.LandLateCommit();
      } else if (world.committing.empty() && dice.Below(8) == 0) {
        world.Count("four days pass");
        world.clock.Sleep(std::chrono::days(4));
      }
    } while (goes_on());
  }

  int64_t runs_left_ = 0;
  std::map<catalog::TableName, optimize::Cleaner> cleaners_;
};

// To repeat one seed, set MELTRUN_FIRST_SEED to it and MELTRUN_SEEDS to 1.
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
  for (const char* what : {"append",
                           "overwrite",
                           "delete",
                           "replace",
                           "foreign replace",
                           "a rollback",
                           "a fenced writer",
                           "four days pass",
                           "a late SQL commit lands",
                           "a late SQL commit is refused",
                           "a late REST commit lands",
                           "a late REST commit is refused",
                           "a REST commit",
                           "a REST transaction",
                           "a REST conflict",
                           "a restart after an outage",
                           "a restart after an unknown outcome",
                           "a restart after a lost fence",
                           "a restart after a command",
                           "a pause is seen",
                           "a drop is seen",
                           "a first copy",
                           "a recopy for a command",
                           "a recopy for the feed",
                           "a recopy after a rollback",
                           "a recopy after a fault",
                           "a recopy after a hold",
                           "a staged copy",
                           "a copy resumes",
                           "a copy reads a row again",
                           "a held table is read",
                           "a spilled transaction",
                           "a quiet range counts",
                           "a mirror's tail is read",
                           "a topic's tail is read",
                           "a live read loses a race",
                           "a reader is told of a stale table"})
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
