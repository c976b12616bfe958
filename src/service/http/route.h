#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "net/server/http_server.h"

namespace meltrun::service {

// What a caller may do. Each level includes those before it.
enum class Access { kPublic, kMetrics, kRead, kWrite };

// An HTTP request that has been matched to a route, and authorized.
struct RoutedRequest {
  const net::Call& call;
  std::vector<std::string> names;  // The value of each placeholder in the route's path.
  Access access;                   // The highest level that the caller has.

  // Parses the body, and throws unless it is a JSON object. An empty body counts as {}.
  Json Body() const;
};

// One endpoint of the server. Whatever `handle` throws becomes an error response in the form of Iceberg's REST
// specification. A JSON member that is missing or of the wrong type counts as the caller's mistake.
struct HttpRoute {
  std::string method;
  std::string path;  // Like "/api/tables/{table}".
  Access access;     // The level that a caller needs.
  std::function<net::Reply(const RoutedRequest&)> handle;
};

// An error with an HTTP status, and an exception type from Iceberg's REST specification.
class HttpError : public Error {
 public:
  HttpError(int status, std::string type, const std::string& message, std::string hint = {})
      : Error(message, std::move(hint)), status_(status), type_(std::move(type)) {}

  // Chooses the status and type for any error by its kind.
  static HttpError For(const Error& error);
  net::Reply ToReply() const;

 private:
  int status_;
  std::string type_;
};

net::Reply JsonReply(const Json& body, int status = 200);

}  // namespace meltrun::service
