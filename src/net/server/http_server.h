#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/properties.h"
#include "net/socket_owner.h"

namespace meltrun::net {

// A request as a server gets it.
struct Call {
  std::string method;
  std::vector<std::string> path;  // Its segments, unescaped.
  Properties query;
  Properties headers;  // By their names in lower case.
  std::string_view body;
  Endpoint client;
  Endpoint server;
};

struct Reply {
  int status = 200;
  std::string body;
  std::string type = "application/json";
  Properties headers;
};

// Called from several threads. None may throw.
class Handler {
 public:
  virtual ~Handler() = default;

  // Before the body is read. A reply turns the call away.
  virtual std::optional<Reply> Screen(const Call& call) = 0;
  virtual Reply Answer(const Call& call) = 0;
  // For a request that is not HTTP, or too large.
  virtual Reply Malformed(int status, const std::string& reason) = 0;
};

class HttpServer {
 public:
  struct Options {
    std::string host;
    int port = 0;                  // 0 for any that is free.
    std::string certificate_file;  // With it, the server speaks TLS.
    std::string key_file;
    size_t body_bytes_max = 0;
  };

  // Serves on threads of its own until it is destroyed. A port that is taken throws ErrorKind::kOvertaken.
  HttpServer(const Options& options, Handler& handler);
  ~HttpServer();

  // "http://127.0.0.1:8181"
  const std::string& url() const { return url_; }

 private:
  struct Running;

  std::unique_ptr<Running> running_;
  std::string url_;
};

}  // namespace meltrun::net
