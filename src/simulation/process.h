#pragma once

#include "catalog/rest_catalog.h"
#include "simulation/world.h"

namespace meltrun::simulation {

// The message of every error that a Link makes up.
inline constexpr const char* kInjected = "an injected fault";

// The connection from one process to the world, and that process's clock. Before each call through it other actors may
// run, and the call may meet a Fault.
class Link final : public Clock {
 public:
  // `skew_ms` is how far this process's clock is ahead of the world's.
  Link(World& world, std::string name, int64_t skew_ms) : world_(world), name_(std::move(name)), skew_ms_(skew_ms) {}
  ~Link() override { world_.committing.erase(this); }

  World& world() { return world_; }
  bool has_crashed() const { return has_crashed_; }

  // Returns a token that asks for a stop after that many more calls. A Wait counts as several.
  std::stop_token StopAfter(int64_t calls) {
    calls_left_ = calls;
    return stop_.get_token();
  }

  // Runs `work` unless a fault prevents it, and throws if the caller gets no answer. `what` names the call in the
  // trace. With `may_be_late`, `work` may be told that it must queue its effect in World::late_commits.
  void Call(std::string_view what, const std::function<void(bool is_late)>& work, bool may_be_late = false) {
    if (has_crashed_ || world_.has_ended()) throw Error(kInjected);
    CountDown(1);
    // A commit checks the age of its files after it has read the source and written them, so days may pass until then.
    if (what == "fetch" || (what.starts_with("write") && what.contains("/data/"))) {
      world_.committing.erase(this);
    } else {
      world_.committing.insert(this);
    }
    const Fault fault = world_.next_fault(/*is_commit=*/may_be_late);
    if (fault == Fault::kThrottled) {
      Sleep(Millis(world_.dice.Below(3000)));
    } else {
      world_.scheduler.Yield();
    }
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
  // An idle pipeline waits often, so it rests for fewer steps than in Sleep, which keeps the runs short.
  bool Wait(const std::stop_token& stop, Millis duration) override {
    CountDown(8);
    world_.clock.Sleep(duration);
    world_.scheduler.Rest(std::min<int64_t>(duration.count(), 15));
    return !stop.stop_requested();
  }

 private:
  void CountDown(int64_t calls) {
    calls_left_ -= calls;
    if (calls_left_ <= 0) stop_.request_stop();
  }

  World& world_;
  const std::string name_;
  const int64_t skew_ms_;
  bool has_crashed_ = false;
  int64_t calls_left_ = INT64_MAX;
  std::stop_source stop_;
};

// The world's store, reached through a Link.
class FaultyStore final : public storage::ObjectStore {
 public:
  explicit FaultyStore(Link& link) : link_(link), store_(link.world().store) {}

  BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) override {
    BufferPtr bytes;
    link_.Call("read " + location, [&](bool) { bytes = store_.ReadRange(location, offset, length); });
    return bytes;
  }
  storage::FileTail ReadTail(const std::string& location, int64_t length) override {
    storage::FileTail tail;
    link_.Call("read " + location, [&](bool) { tail = store_.ReadTail(location, length); });
    return tail;
  }
  std::unique_ptr<storage::OutputFile> Create(const std::string& location) override {
    return std::make_unique<WholeFile>([this, location](std::string_view bytes) {
      link_.Call("write " + location, [&](bool) { store_.Put(location, bytes); });
    });
  }
  std::vector<storage::ObjectInfo> ListSome(const std::string& folder, const storage::ListRange& range) override {
    std::vector<storage::ObjectInfo> listed;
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

// The SQL catalog's database, reached through a Link. All processes share one connection, so no other actor runs
// between the statements of a transaction.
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

  // The transaction's fault is chosen here, while other actors may still run, and takes effect in Commit.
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
  using Statements = std::vector<std::pair<std::string, Values>>;

  // Runs a transaction again. Returns false, and changes nothing, if one of its tables has moved on since.
  static bool Replay(catalog::SqlDatabase& database, const Statements& statements) {
    database.BeginWriting();
    const bool lands = std::ranges::all_of(statements, [&](const auto& one) {
      return database.Execute(one.first, one.second).changed_rows == 1 || !one.first.contains("iceberg_tables");
    });
    database.Execute(lands ? "COMMIT" : "ROLLBACK", {});
    return lands;
  }

  void Commit() {
    if (is_late_ && transaction_)
      world_.late_commits.emplace_back(std::bind_front(Replay, std::ref(database_), *transaction_));
    transaction_.reset();
    database_.Execute(is_late_ ? "ROLLBACK" : "COMMIT", {});
    world_.after_change();
    if (!is_answered_) throw Error(kInjected, "", ErrorKind::kOutage);
  }

  Link& link_;
  World& world_;
  catalog::SqlDatabase& database_;
  std::optional<Statements> transaction_;  // The statements so far, while a transaction is open.
  bool is_late_ = false;
  bool is_answered_ = true;
};

// Sends a request through `link` to the world's REST server, and reports a fault as a network failure would be.
inline net::HttpResponse SendThrough(Link& link, const net::HttpRequest& request) {
  World& world = link.world();
  const bool writes = request.method != "GET";
  net::HttpResponse response{.reached_server = false};
  const auto serve = [&](bool is_late) {
    response.reached_server = true;
    if (is_late) {
      world.late_commits.emplace_back([&world, late = request, body = std::string(request.body)] mutable {
        late.body = body;
        return world.Serve(late).ok();
      });
      return;
    }
    response = world.Serve(request);
    if (writes) world.after_change();
  };
  try {
    link.Call(request.method + " " + request.url, serve, /*may_be_late=*/writes);
    return response;
  } catch (const Error& error) {
    return {.failure = error.what(),
            .reached_server = response.reached_server,
            .is_permanent = error.kind() != ErrorKind::kOutage};
  }
}

// The world's catalog, reached through `link` in the way that the world's CatalogKind says.
inline std::unique_ptr<catalog::Catalog> OpenCatalog(Link& link, FaultyStore& store, storage::S3Client& s3) {
  if (link.world().catalog_kind == CatalogKind::kSql)
    return std::make_unique<catalog::SqlCatalog>(std::make_unique<FaultyDatabase>(link), "default", World::kWarehouse,
                                                 store);
  const Properties properties = {{"uri", RestEndpoint::kUri},
                                 {"rest.client.max-retries", link.world().dice.Among({"0", "2"})}};
  return std::make_unique<catalog::RestCatalog>(properties, s3, link, std::bind_front(SendThrough, std::ref(link)));
}

// One run of meltrun, with its own connections. Processes on the same `machine` share a cache folder, and so see each
// other's claims.
struct Process {
  Process(World& world, std::string name, int64_t machine = 0, int64_t memory_bytes = kGiB)
      : link(world, std::move(name), /*skew_ms=*/-700 * machine),
        environment{
            store, *catalog, link, pool, memory_bytes, world.folder.path / std::to_string(machine), world.folder.path} {
  }

  Link link;
  FaultyStore store{link};
  storage::S3Client s3{{}, link};  // A REST catalog passes credentials to it. It never sends a request.
  std::unique_ptr<catalog::Catalog> catalog = OpenCatalog(link, store, s3);
  ThreadPool pool{1};
  table::Environment environment;
};

}  // namespace meltrun::simulation
