#pragma once

#include <fmt/ranges.h>

#include "simulation/memory_store.h"
#include "simulation/rest_endpoint.h"
#include "simulation/scheduler.h"
#include "testing/warehouse.h"

namespace meltrun::simulation {

// What can go wrong with one call to the store, the catalog or the source.
enum class Fault {
  kNone,
  kRefused,     // The call does nothing, and fails.
  kUnanswered,  // The call does its work, and fails.
  kLate,        // The call fails. If it is a commit, it may still land at any later time.
  kThrottled,   // The call succeeds after a long wait.
  kCrash,       // The process makes neither this call nor any later one.
};

// How processes reach the catalog.
enum class CatalogKind { kSql, kRest, kRestWithoutTransactions };

// A second handle on a database connection that someone else owns.
class SharedDatabase final : public catalog::SqlDatabase {
 public:
  explicit SharedDatabase(SqlDatabase& inner) : inner_(inner) {}

  Result Execute(const std::string& statement, const Values& values) override {
    return inner_.Execute(statement, values);
  }
  std::vector<Values> ColumnsOf(const std::string& table) override { return inner_.ColumnsOf(table); }
  void BeginWriting() override { inner_.BeginWriting(); }

 private:
  SqlDatabase& inner_;
};

// What all simulated processes share: the store, the catalog, the time and the choice of faults. While a World exists,
// thread pools run their tasks inline and random names come from its seed, so a seed always gives the same run.
class World {
 public:
  static constexpr const char* kWarehouse = "s3://lake";

  World(uint64_t seed, CatalogKind kind) : catalog_kind(kind), dice(seed) {
    ThreadPool::RunTasksInline(true);
    ReplaceRandomness([this] { return static_cast<char>(names_.Below(256)); });
    for (const char* setting : {"synchronous = OFF", "journal_mode = MEMORY", "locking_mode = EXCLUSIVE"})
      database->Execute(fmt::format("PRAGMA {}", setting), {});
  }
  ~World() {
    ReplaceRandomness(nullptr);
    ThreadPool::RunTasksInline(false);
  }

  // Whether the catalog can commit several tables at once.
  bool has_transactions() const { return catalog_kind != CatalogKind::kRestWithoutTransactions; }

  // Whether the run is over, so that every call fails and nothing more is checked.
  bool has_ended() const { return is_abandoned_ || !violation.empty(); }
  // Ends the run without a violation, because something has happened after which meltrun promises nothing.
  void Abandon(const std::string& reason) {
    Count(reason);
    is_abandoned_ = true;
  }

  // Adds a line to the trace.
  void Note(std::string line) { trace.push_back(std::move(line)); }
  // Adds an event to the trace and to the tally.
  void Count(const std::string& event) {
    Note(event);
    ++tally[event];
  }
  // Records a violation unless `holds`. Only the first is kept. It does not throw, as the code under test might catch
  // the exception.
  void Require(bool holds, const std::function<std::string()>& describe) {
    if (holds || has_ended()) return;
    constexpr size_t kLinesShown = 80;
    violation = fmt::format("{}\nafter:\n{}", describe(),
                            fmt::join(std::span(trace).last(std::min(kLinesShown, trace.size())), "\n"));
  }

  // Answers a request to the REST catalog. The server itself meets no faults, and no other actor runs meanwhile.
  net::HttpResponse Serve(const net::HttpRequest& request) {
    net::HttpResponse response = rest_.Answer(request);
    const bool is_transaction = request.url.contains("/transactions/");
    if (request.method != "POST" || !(is_transaction || request.url.contains("/tables/"))) return response;
    if (response.ok()) Count(is_transaction ? "a REST transaction" : "a REST commit");
    if (response.status == 409) Count("a REST conflict");
    return response;
  }

  // Lets the oldest of the late commits reach the catalog.
  void LandLateCommit() {
    const bool lands = late_commits.front()();
    late_commits.pop_front();
    Count(fmt::format("a late {} commit {}", catalog_kind == CatalogKind::kSql ? "SQL" : "REST",
                      lands ? "lands" : "is refused"));
    after_change();
  }

  const CatalogKind catalog_kind;
  test::Dice dice;
  Scheduler scheduler{dice, dice.Among({2, 10, 40})};
  test::ManualClock clock;
  test::TemporaryFolder folder;
  MemoryStore store{clock};
  std::unique_ptr<catalog::SqlDatabase> database = catalog::OpenSqlite(folder.path / "catalog.db");
  // These three reach the store and the catalog without faults. The referee and the REST server use them.
  catalog::SqlCatalog sql{std::make_unique<SharedDatabase>(*database), "default", kWarehouse, store};
  ThreadPool pool{1};
  table::Environment environment{store, sql, clock, pool, kGiB, {}, folder.path};

  // Commits whose senders have given up on them. Each function tries to apply one, and returns whether it landed.
  std::deque<std::function<bool()>> late_commits;
  // The links of the processes that may have checked the age of their files and not committed them yet. No commit is
  // safe against a stall of days at that point, so the time does not jump while there are any.
  std::set<const void*> committing;

  // Chooses the fault of each call.
  std::function<Fault(bool is_commit)> next_fault = [](bool) { return Fault::kNone; };

  std::function<void()> after_change = [] {};  // Is called after each commit, and each deletion of a file.
  std::vector<std::string> trace;              // All that has happened, in order.
  std::map<std::string, int64_t> tally;        // How often each kind of event has happened.
  std::string violation;                       // The first check that failed, with the end of the trace, or empty.

 private:
  bool is_abandoned_ = false;
  test::Dice names_{static_cast<uint64_t>(dice.AnyInteger())};
  RestEndpoint rest_{environment, kWarehouse, has_transactions()};
};

}  // namespace meltrun::simulation
