#include <gmock/gmock.h>

#include "simulation/scenario.h"

namespace meltrun::simulation {
namespace {

struct Command {
  const char* name;
  void (*run)(Scenario&, Process&);
  SourceKind source = SourceKind::kTopic;
  CatalogKind catalog = CatalogKind::kSql;
};

void RunIngest(Scenario& scenario, Process& process) { scenario.Ingest(process); }

constexpr auto kCommands = std::to_array<Command>({
    {"ingest", RunIngest},
    {"mirror", RunIngest, SourceKind::kDatabase, CatalogKind::kRest},
    {"optimize",
     [](Scenario& scenario, Process& process) {
       scenario.OnTables(process, [](table::Table& table) { Scenario::Optimize(table, optimize::Mode::kMinor); });
     }},
    {"clean",
     [](Scenario& scenario, Process& process) {
       scenario.OnTables(process, [](table::Table& table) {
         optimize::Cleaner cleaner;
         Scenario::Clean(table, cleaner, /*kept_count=*/1);
       });
     }},
});

// Runs the command with `fault` at its call of that number, and checks that the work can still be finished. Returns
// false if the command makes fewer calls than that.
bool FailCall(int seed, const Command& command, int64_t number, Fault fault) {
  Scenario scenario(seed, command.source, command.catalog);
  Process earlier(scenario.world, "earlier");
  scenario.Produce(12);
  scenario.Ingest(earlier);
  scenario.Produce(6);

  int64_t calls = 0;
  scenario.world.next_fault = [&](bool) { return calls++ == number ? fault : Fault::kNone; };
  try {
    Process process(scenario.world, command.name);
    command.run(scenario, process);
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), testing::HasSubstr(kInjected));
  }
  scenario.RequireProgress();
  EXPECT_EQ(scenario.world.violation, "") << "seed " << seed << ", " << command.name << ", call " << number;
  return calls > number;
}

class Sweep : public testing::TestWithParam<Fault> {};

TEST_P(Sweep, AnyOneCallMayFail) {
  const int first = test::FirstSeed() + static_cast<int>(GetParam());
  for (int seed = first; seed < first + test::SeedCount(1); ++seed) {
    for (const Command& command : kCommands) {
      int64_t calls = 0;
      while (FailCall(seed, command, calls, GetParam()) && !HasFailure()) ++calls;
      EXPECT_GE(calls, 8) << command.name;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Faults, Sweep,
                         testing::Values(Fault::kRefused, Fault::kUnanswered, Fault::kLate, Fault::kCrash));

}  // namespace
}  // namespace meltrun::simulation
