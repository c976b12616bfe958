#include "cli/query_workers.h"

#include "base/machine.h"
#include "cli/live_options.h"
#include "cli/terminal.h"
#include "service/queries/worker.h"

namespace meltrun::cli {
namespace {

service::QueryMemory QueryMemoryIn(const Arguments& settings, const std::string& option, int64_t usual_bytes) {
  return {std::max(16 * kMiB, settings.Parsed(option, ParseBytes).value_or(usual_bytes)), option};
}

service::WorkerPool::Options PoolOptionsOf(const Session& session, size_t count, int64_t memory_bytes) {
  // DuckDB's operators need about this much for each thread.
  constexpr int64_t kBytesForThread = 128 * kMiB;
  const int64_t threads = std::clamp<int64_t>(memory_bytes / kBytesForThread, 1, session.environment().pool.size());
  service::WorkerPool::Options options{
      {"/proc/self/exe", std::string(kQueryWorkerArgument)},
      {{"memory_bytes", memory_bytes}, {"threads", threads}, {"token", ReaderTokenIn(session.settings())}},
      session.environment().spill_folder,
      count};
  options.idle_time = session.settings().Parsed("--sql-idle-time", ParseDuration).value_or(options.idle_time);
  Json& given = options.settings["options"];
  for (const Option& option : Session::Options()) given[option.name] = session.settings().All(option.name);
  given["--threads"] = Json::array({std::to_string(threads)});
  given["--memory"] = Json::array({std::to_string(memory_bytes)});
  return options;
}

}  // namespace

std::vector<Option> QueryOptionList() {
  return {
      {"--sql-workers", "N", "How many queries run at once (default: one for every four cores, and at least 2)"},
      {"--sql-memory", "SIZE",
       "For each of them, apart from --memory (default: they share a quarter of the machine's)"},
      {"--sql-idle-time", "DURATION", "After which a worker with nothing to do ends (default: 1m)"},
      {"--console-timeout", "DURATION", "For a query from the dashboard (default: 30s)"},
      {"--console-memory", "SIZE", "For such a query (default: 512MiB)"},
      {"--console-rows", "N", "The most rows that it returns (default: 1000)"},
  };
}

QueryWorkers::QueryWorkers(const Session& session, service::Bookkeeper& bookkeeper)
    : bookkeeper_(bookkeeper),
      console_time_(session.settings().Parsed("--console-timeout", ParseDuration).value_or(std::chrono::seconds(30))),
      console_rows_(session.settings().Positive("--console-rows", 1000)),
      console_memory_(QueryMemoryIn(session.settings(), "--console-memory", 512 * kMiB)),
      count_(session.settings().Positive("--sql-workers", std::max(2, AvailableCores() / 4))),
      port_memory_(QueryMemoryIn(session.settings(), "--sql-memory",
                                 std::max(256 * kMiB, AvailableMemoryBytes() / 4 / static_cast<int64_t>(count_)))),
      pool_(PoolOptionsOf(session, count_, std::max(port_memory_.bytes, console_memory_.bytes))) {}

std::unique_ptr<pgwire::Backend> QueryWorkers::NewBackend() {
  return std::make_unique<service::QuerySession>(pool_, bookkeeper_, port_memory_);
}

service::QuerySession::Table QueryWorkers::AskConsole(const std::stop_token& stop, const std::string& query) try {
  const Stopwatch stopwatch;
  const auto check = [&] {
    if (stop.stop_requested()) throw Error("the server is stopping", "", ErrorKind::kOutage);
    if (std::chrono::duration<double>(stopwatch.seconds()) > console_time_)
      throw Error::Usage(fmt::format("the query took longer than the console's {} ms", console_time_.count()),
                         "That includes its wait for a worker.");
  };
  auto table = service::QuerySession(pool_, bookkeeper_, console_memory_).Tabulate(query, console_rows_, check);
  table.result["seconds"] = stopwatch.seconds();
  return table;
} catch (const pgwire::SqlError& error) {
  throw Error::Usage(error.Explanation());
}

void BeQueryWorker() {
  const Config none;
  std::optional<Session> session;
  std::optional<table::Environment> environment;
  service::RunQueryWorker([&](const Json& settings) -> const table::Environment& {
    session.emplace(Arguments(settings.at("options").get<std::map<std::string, std::vector<std::string>>>()), none);
    const table::Environment& own = session->environment();
    return environment.emplace(own.store, own.catalog, own.clock, own.pool, own.memory_bytes, own.cache_folder,
                               settings.at("spill_folder").get<std::string>());
  });
}

}  // namespace meltrun::cli
