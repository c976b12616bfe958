#pragma once

#include <absl/strings/str_split.h>

#include "net/http.h"
#include "service/rest/rest_server.h"

namespace meltrun::simulation {

// Answers HTTP requests with meltrun's own REST catalog routes, in this process and without a socket.
class RestEndpoint {
 public:
  // The address that clients are given. Nothing connects to it.
  static constexpr const char* kUri = "simulated://catalog";

  // Serves the SQL catalog of `environment`. Without `has_transactions`, clients find the route for those missing.
  RestEndpoint(const table::Environment& environment, const std::string& warehouse, bool has_transactions)
      : routes_(service::CatalogRoutes(environment, warehouse, {}, nullptr, [](const std::string&) {})) {
    if (!has_transactions)
      std::erase_if(routes_, [](const auto& route) { return route.path.contains("transactions"); });
  }

  net::HttpResponse Answer(const net::HttpRequest& request) const {
    net::Call call{.method = request.method, .query = request.query, .body = request.body};
    for (const std::string& segment : SegmentsOf(request.url.substr(std::string_view(kUri).size())))
      call.path.push_back(net::Unescaped(segment));
    net::Reply reply = Route(call);
    return {.status = reply.status, .body = std::move(reply.body)};
  }

 private:
  static std::vector<std::string> SegmentsOf(const std::string& path) {
    return absl::StrSplit(path, '/', absl::SkipEmpty());
  }

  net::Reply Route(const net::Call& call) const try {
    for (const service::HttpRoute& route : routes_) {
      if (route.method != call.method) continue;
      service::RoutedRequest request{call, {}, service::Access::kWrite};
      const auto matches = [&](const std::string& wanted, const std::string& given) {
        if (wanted.starts_with('{')) request.names.push_back(given);
        return wanted.starts_with('{') || wanted == given;
      };
      if (std::ranges::equal(SegmentsOf(route.path), call.path, matches)) return route.handle(request);
    }
    return {.status = 404};
  } catch (const Error& error) {
    return service::HttpError::For(error).ToReply();
  }

  std::vector<service::HttpRoute> routes_;
};

}  // namespace meltrun::simulation
