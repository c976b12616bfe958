#pragma once

#include "simulation/world.h"

namespace meltrun::simulation {

inline constexpr const char* kInjected = "an injected fault";

// The way from one process to the world. Every call along it may be overtaken, or fail.
class Link final : public Clock {
 public:
  Link(World& world, std::string name, int64_t skew_ms) : world_(world), name_(std::move(name)), skew_ms_(skew_ms) {}
  ~Link() override { world_.committing.erase(this); }

  World& world() { return world_; }
  bool has_crashed() const { return has_crashed_; }

  // `work` is told whether it is to happen late.
  void Call(std::string_view what, const std::function<void(bool is_late)>& work, bool may_be_late = false) {
    if (has_crashed_ || !world_.violation.empty()) throw Error(kInjected);
    // A data file is written before that look, so the time may jump while a process is at one.
    what.starts_with("write") && what.contains("/data/") ? void(world_.committing.erase(this))
                                                         : void(world_.committing.insert(this));
    const Fault fault = world_.next_fault();
    fault == Fault::kThrottled ? Sleep(Millis(world_.dice.Below(3000))) : world_.scheduler.Yield();
    world_.clock.now_ms += world_.dice.Below(20);
    constexpr std::array kEndings = {"", ": refused", ": unanswered", ": late", ": throttled", ": crash"};
    world_.Note(fmt::format("{}: {}{}", name_, what, kEndings.at(static_cast<size_t>(fault))));
    has_crashed_ = fault == Fault::kCrash;
    const bool succeeds = fault == Fault::kNone || fault == Fault::kThrottled;
    if (succeeds || fault == Fault::kUnanswered || (fault == Fault::kLate && may_be_late)) work(fault == Fault::kLate);
    if (!succeeds) throw Error(kInjected, "", ErrorKind::kOutage);
  }

  int64_t NowMs() override { return world_.clock.NowMs() + skew_ms_; }
  void Sleep(Millis duration) override {
    world_.clock.Sleep(duration);
    world_.scheduler.Rest(std::min<int64_t>(duration.count(), 300));
  }

 private:
  World& world_;
  const std::string name_;
  const int64_t skew_ms_;
  bool has_crashed_ = false;
};

class FaultyStore final : public storage::ObjectStore {
 public:
  explicit FaultyStore(Link& link) : link_(link), store_(link.world().store) {}

  BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) override {
    BufferPtr bytes;
    link_.Call("read " + location, [&](bool) { bytes = store_.ReadRange(location, offset, length); });
    return bytes;
  }
  storage::Tail ReadTail(const std::string& location, int64_t length) override {
    storage::Tail tail;
    link_.Call("read " + location, [&](bool) { tail = store_.ReadTail(location, length); });
    return tail;
  }
  std::unique_ptr<storage::OutputFile> Create(const std::string& location) override {
    return std::make_unique<WholeFile>([this, location](std::string_view bytes) {
      link_.Call("write " + location, [&](bool) { store_.Put(location, bytes); });
    });
  }
  std::vector<storage::Listed> ListSome(const std::string& folder, const storage::ListRange& range) override {
    std::vector<storage::Listed> listed;
    link_.Call("list " + folder, [&](bool) { listed = store_.ListSome(folder, range); });
    return listed;
  }
  void DeleteAll(const std::vector<std::string>& locations) override {
    for (const std::string& location : locations) {
      link_.Call("delete " + location, [&](bool) {
        store_.Delete(location);
        link_.world().after_change();
      });
    }
  }

 private:
  Link& link_;
  MemoryStore& store_;
};

// All share one connection, so a transaction is not overtaken between its statements.
class FaultyDatabase final : public catalog::SqlDatabase {
 public:
  explicit FaultyDatabase(Link& link) : link_(link), world_(link.world()), database_(*world_.database) {}

  Result Execute(const std::string& statement, const Values& parameters) override {
    Result result;
    if (statement == "COMMIT") {
      Commit();
    } else if (statement == "ROLLBACK") {
      if (std::exchange(transaction_, std::nullopt)) database_.Execute(statement, {});
    } else if (transaction_ || statement.starts_with("CREATE")) {
      if (transaction_) transaction_->emplace_back(statement, parameters);
      result = database_.Execute(statement, parameters);
    } else {
      link_.Call("ask the catalog", [&](bool) { result = database_.Execute(statement, parameters); });
    }
    return result;
  }
  std::vector<Values> ColumnsOf(const std::string& table) override { return database_.ColumnsOf(table); }

  // Its fate is drawn here, where others may still run, and shows at its end.
  void BeginWriting() override {
    bool has_arrived = false;
    try {
      link_.Call(
          "commit",
          [&](bool is_late) {
            has_arrived = true;
            is_late_ = is_late;
          },
          /*may_be_late=*/true);
      is_answered_ = true;
    } catch (const Error&) {
      if (!has_arrived) throw;
      is_answered_ = false;
    }
    database_.BeginWriting();
    transaction_.emplace();
  }

 private:
  void Commit() {
    if (is_late_ && transaction_) world_.late_commits.push_back(*transaction_);
    transaction_.reset();
    database_.Execute(is_late_ ? "ROLLBACK" : "COMMIT", {});
    world_.after_change();
    if (!is_answered_) throw Error(kInjected, "", ErrorKind::kOutage);
  }

  Link& link_;
  World& world_;
  catalog::SqlDatabase& database_;
  std::optional<World::Statements> transaction_;
  bool is_late_ = false;
  bool is_answered_ = true;
};

// All that one run of meltrun has. Those on one machine share a cache folder, and so see each other's claims.
struct Process {
  Process(World& world, std::string name, int64_t machine = 0, int64_t memory_bytes = kGiB)
      : link(world, std::move(name), /*skew_ms=*/-700 * machine),
        environment{
            store, catalog, link, pool, memory_bytes, world.folder.path / std::to_string(machine), world.folder.path} {}

  Link link;
  FaultyStore store{link};
  catalog::SqlCatalog catalog{std::make_unique<FaultyDatabase>(link), "default", World::kWarehouse, store};
  ThreadPool pool{1};
  table::Environment environment;
};

}  // namespace meltrun::simulation
