#pragma once

#include "cli/session.h"
#include "service/queries/query_session.h"

namespace meltrun::cli {

// The command-line argument that makes meltrun run as a query worker.
inline constexpr std::string_view kQueryWorkerArgument = "--as-query-worker";

// The options that bound queries, whether they come from the console or from the SQL port.
std::vector<Option> QueryOptionList();

// The worker processes of a service, as its options describe them.
class QueryWorkers {
 public:
  QueryWorkers(const Session& session, service::Bookkeeper& bookkeeper);

  // The backend for one client of the SQL port.
  std::unique_ptr<pgwire::Backend> NewBackend();
  // Runs a query of the console, unless `stop` ends it. Throws a usage error if it fails.
  service::QuerySession::Table AskConsole(const std::stop_token& stop, const std::string& query);

 private:
  service::Bookkeeper& bookkeeper_;
  const Millis console_time_;
  const int64_t console_rows_;
  const service::QueryMemory console_memory_;
  const size_t count_;
  const service::QueryMemory port_memory_;
  service::WorkerPool pool_;
};

// The main function of a worker process.
void BeQueryWorker();

}  // namespace meltrun::cli
