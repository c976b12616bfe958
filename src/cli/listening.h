#pragma once

#include "cli/console.h"
#include "service/http/web_server.h"
#include "service/service.h"

namespace meltrun::cli {

// The options of the HTTP server.
std::vector<Option> ListeningOptionList();

// Whether the user has given --listen an address. The process then keeps serving even if it has nothing else to do.
bool AsksToListen(const Session& session);

// Serves the dashboard, the API, the REST catalog and uncommitted rows, from its construction to its destruction. The
// service must have been started.
class Listener {
 public:
  // Serves nothing with --listen off. If the default port is taken, it logs that and serves nothing.
  Listener(const Session& session, service::Bookkeeper& bookkeeper, service::Service& service);
  ~Listener() { ending_.request_stop(); }

 private:
  std::stop_source ending_;  // Ends the dashboard's running queries.
  service::Api api_;
  live::Directory writers_;
  std::optional<service::WebServer> server_;
};

}  // namespace meltrun::cli
