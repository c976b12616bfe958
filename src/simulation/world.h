#pragma once

#include <fmt/ranges.h>

#include "simulation/memory_store.h"
#include "simulation/scheduler.h"
#include "testing/warehouse.h"

namespace meltrun::simulation {

enum class Fault {
  kNone,
  kRefused,     // The call does nothing, and fails.
  kUnanswered,  // It does its work, and fails.
  kLate,        // As kRefused, but a commit may still land at any later time.
  kThrottled,   // It takes long.
  kCrash,       // The process makes neither it nor any other.
};

// What all processes share: a store, a catalog's database, the time, and what goes wrong.
// While it lives, nothing is left to chance but by its dice.
class World {
 public:
  using Statements = std::vector<std::pair<std::string, catalog::SqlDatabase::Values>>;

  static constexpr const char* kWarehouse = "s3://lake";

  explicit World(uint64_t seed) : dice(seed) {
    ThreadPool::RunTasksInline(true);
    ReplaceRandomness([this] { return static_cast<char>(names_.Below(256)); });
    for (const char* setting : {"synchronous = OFF", "journal_mode = MEMORY", "locking_mode = EXCLUSIVE"})
      database->Execute(fmt::format("PRAGMA {}", setting), {});
  }
  ~World() {
    ReplaceRandomness(nullptr);
    ThreadPool::RunTasksInline(false);
  }

  void Note(std::string line) { trace.push_back(std::move(line)); }
  // Only the first counts. It does not throw, as the code under test might catch that.
  void Require(bool holds, const std::function<std::string()>& describe) {
    if (holds || !violation.empty()) return;
    constexpr size_t kLinesShown = 80;
    violation = fmt::format("{}\nafter:\n{}", describe(),
                            fmt::join(std::span(trace).last(std::min(kLinesShown, trace.size())), "\n"));
  }

  void LandLateCommit() {
    const Statements statements = std::move(late_commits.front());
    late_commits.pop_front();
    database->BeginWriting();
    const bool lands = std::ranges::all_of(statements, [&](const auto& one) {
      return database->Execute(one.first, one.second).changed_rows == 1 || !one.first.contains("iceberg_tables");
    });
    database->Execute(lands ? "COMMIT" : "ROLLBACK", {});
    Note(lands ? "a late commit lands" : "a late commit is refused");
    ++tally[trace.back()];
    after_change();
  }

  test::Dice dice;
  Scheduler scheduler{dice, dice.Among({2, 10, 40})};
  test::ManualClock clock;
  test::TemporaryFolder folder;
  MemoryStore store{clock};
  std::unique_ptr<catalog::SqlDatabase> database = catalog::OpenSqlite(folder.path / "catalog.db");
  std::deque<Statements> late_commits;
  // The processes that may be past their last look at the clock before a commit.
  std::set<const void*> committing;

  std::function<Fault()> next_fault = [] { return Fault::kNone; };
  std::function<void()> after_change = [] {};  // A commit, or a deletion.
  std::vector<std::string> trace;
  std::map<std::string, int64_t> tally;  // What has happened how often.
  std::string violation;

 private:
  test::Dice names_{static_cast<uint64_t>(dice.AnyInteger())};
};

}  // namespace meltrun::simulation
