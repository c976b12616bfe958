#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/properties.h"
#include "net/socket_owner.h"

namespace meltrun::net {

// An HTTP request that HttpServer has received.
struct Call {
  std::string method;
  std::vector<std::string> path;  // The path's segments, percent-decoded.
  Properties query;
  Properties headers;  // By their names in lower case.
  std::string_view body;
  Endpoint client;
  Endpoint server;
};

// The HTTP response to a Call.
struct Reply {
  int status = 200;
  std::string body;
  std::string type = "application/json";  // The Content-Type.
  Properties headers;
};

// The application behind an HttpServer. Its methods are called from several threads at once, and must not throw.
class Handler {
 public:
  virtual ~Handler() = default;

  // Called before the request's body is read. Returning a reply rejects the request, and Answer is then not called.
  virtual std::optional<Reply> Screen(const Call& call) = 0;
  // Handles a request that Screen has accepted.
  virtual Reply Answer(const Call& call) = 0;
  // Returns the error reply for a request that is not valid HTTP or is too large.
  virtual Reply Malformed(int status, const std::string& reason) = 0;
};

// An HTTP or HTTPS server with one thread for each connection.
class HttpServer {
 public:
  struct Options {
    std::string host;
    int port = 0;                  // 0 picks a free port.
    std::string certificate_file;  // A PEM file. If it is set, the server uses TLS.
    std::string key_file;
    size_t body_bytes_max = 0;
    std::string socket_path;  // If set, the server creates this Unix socket, and listens there instead.
  };

  // Starts serving in the background, until destruction. Throws ErrorKind::kOvertaken if the port is in use.
  HttpServer(const Options& options, Handler& handler);
  ~HttpServer();

  // The URL that the server listens on, like "http://127.0.0.1:8181". Empty for a Unix socket.
  const std::string& url() const { return url_; }

 private:
  struct Running;

  std::unique_ptr<Running> running_;
  std::string url_;
};

}  // namespace meltrun::net
