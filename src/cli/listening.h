#pragma once

#include "cli/query_workers.h"
#include "pgwire/server.h"
#include "service/http/api.h"
#include "service/http/web_server.h"
#include "service/service.h"

namespace meltrun::cli {

// The options of the HTTP server and of the SQL port.
std::vector<Option> ListeningOptionList();

// Whether the user has given --listen or --sql-listen an address. The process then keeps serving even if it has nothing
// else to do.
bool AsksToListen(const Arguments& settings);

// Serves the dashboard, the API, the REST catalog, uncommitted rows and SQL, from its construction to its destruction.
// The service must have been started.
class Listener {
 public:
  // Leaves out a server that is turned off. If a default port is taken, it logs that and leaves that server out.
  Listener(const Session& session, service::Bookkeeper& bookkeeper, service::Service& service);
  ~Listener() { ending_.request_stop(); }

 private:
  void ServeHttp(const Session& session, service::Service& service);
  void ServeSql(const Arguments& settings, const service::Logger& log);

  std::stop_source ending_;  // Ends the dashboard's running queries.
  QueryWorkers workers_;
  service::Api api_;
  live::Directory writers_;
  std::optional<service::WebServer> server_;
  std::optional<pgwire::Server> sql_server_;
};

}  // namespace meltrun::cli
