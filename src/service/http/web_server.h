#pragma once

#include "service/http/guard.h"

namespace meltrun::service {

// Serves HTTP routes, behind a Guard, from its construction to its destruction.
class WebServer final : net::Handler {
 public:
  struct Options {
    net::HttpServer::Options server;
    Guard guard;
  };

  // Throws a usage error if other machines can reach the address and the guard has no token.
  WebServer(const Options& options, std::vector<HttpRoute> routes);

  const std::string& url() const { return server_.url(); }

 private:
  struct Match {
    const HttpRoute* route;
    RoutedRequest request;
  };

  // Finds the route for `call`. Throws if there is none, or the caller may not use it.
  Match Admit(const net::Call& call) const;
  std::optional<net::Reply> Screen(const net::Call& call) override;
  net::Reply Answer(const net::Call& call) override;
  net::Reply Malformed(int status, const std::string& reason) override;

  const Guard guard_;
  const std::vector<HttpRoute> routes_;
  net::HttpServer server_;
};

}  // namespace meltrun::service
