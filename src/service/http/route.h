#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "net/server/http_server.h"

namespace meltrun::service {

// Each includes those before it.
enum class Access { kPublic, kMetrics, kRead, kWrite };

struct Request {
  const net::Call& call;
  std::vector<std::string> names;  // What stands in the path for each placeholder.
  Access access;                   // The most that its sender has.

  // Throws unless the body is a JSON object. No body is an empty one.
  Json Body() const;
};

// What a handler throws becomes an answer in the form of Iceberg's REST specification. A member that is missing from a
// body, or of the wrong kind, counts as the sender's fault.
struct Route {
  std::string method;
  std::string path;  // "/api/tables/{table}"
  Access access;
  std::function<net::Reply(const Request&)> handle;
};

// An error that chooses its status.
class Refusal : public Error {
 public:
  Refusal(int status, std::string type, const std::string& message, std::string hint = {})
      : Error(message, std::move(hint)), status_(status), type_(std::move(type)) {}

  static Refusal For(const Error& error);
  net::Reply ToReply() const;

 private:
  int status_;
  std::string type_;
};

net::Reply JsonReply(const Json& body, int status = 200);

}  // namespace meltrun::service
