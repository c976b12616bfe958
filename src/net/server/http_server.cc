// In a folder of its own, since the library's header takes long to compile.
#include "net/server/http_server.h"

#define CPPHTTPLIB_OPENSSL_SUPPORT
#define CPPHTTPLIB_LISTEN_BACKLOG 256
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <httplib.h>

#include <future>

#include "base/error.h"
#include "base/units.h"
#include "net/http.h"
#include "net/socket_path.h"

namespace meltrun::net {
namespace {

// The library's pool can leave a new connection waiting behind an idle one, which keeps its thread.
class ThreadPerConnection final : public httplib::TaskQueue {
 public:
  bool enqueue(std::function<void()> serve) override {
    constexpr size_t kConnectionsMax = 512;
    std::erase_if(open_, [](const auto& one) { return one.wait_for(Millis(0)) == std::future_status::ready; });
    if (open_.size() == kConnectionsMax) return false;
    open_.push_back(std::async(std::launch::async, std::move(serve)));
    return true;
  }
  void shutdown() override { open_.clear(); }

 private:
  std::vector<std::future<void>> open_;
};

// The library would parse forms, and take the next request for the body of a DELETE that states no length.
void HaveBodyReadPlainly(const httplib::Request& request) {
  auto& headers = const_cast<httplib::Headers&>(request.headers);
  headers.erase("Content-Type");
  if (!headers.contains("Content-Length") && !headers.contains("Transfer-Encoding"))
    headers.emplace("Content-Length", "0");
}

Call CallOf(const httplib::Request& request) {
  Call call{.method = request.method,
            .query = {request.params.begin(), request.params.end()},
            .client = {request.remote_addr, request.remote_port},
            .server = {request.local_addr, request.local_port}};
  const std::string_view path = std::string_view(request.target).substr(0, request.target.find('?'));
  for (const std::string_view segment : absl::StrSplit(path, '/', absl::SkipEmpty()))
    call.path.push_back(Unescaped(segment));
  for (const auto& [name, value] : request.headers) call.headers[absl::AsciiStrToLower(name)] = value;
  return call;
}

void Send(Reply reply, httplib::Response& response) {
  response.status = reply.status;
  for (const auto& [name, value] : reply.headers) response.set_header(name, value);
  if (!reply.body.empty()) response.set_content(std::move(reply.body), reply.type);
}

void Connect(httplib::Server& server, Handler& handler, size_t body_bytes_max) {
  using Outcome = httplib::Server::HandlerResponse;
  server.set_payload_max_length(body_bytes_max);
  server.set_pre_routing_handler([&handler](const httplib::Request& request, httplib::Response& response) {
    HaveBodyReadPlainly(request);
    std::optional<Reply> refusal = handler.Screen(CallOf(request));
    if (!refusal) return Outcome::Unhandled;
    Send(*std::move(refusal), response);
    return Outcome::Handled;
  });
  server.set_error_handler([&handler, body_bytes_max](const httplib::Request&, httplib::Response& response) {
    if (!response.body.empty()) return Outcome::Unhandled;
    const bool is_large = response.status == httplib::PayloadTooLarge_413;
    Send(handler.Malformed(response.status,
                           is_large ? "a request may have up to " + FormatBytes(static_cast<int64_t>(body_bytes_max))
                                    : httplib::status_message(response.status)),
         response);
    return Outcome::Handled;
  });
  const httplib::Server::Handler answer = [&handler](const httplib::Request& request, httplib::Response& response) {
    Call call = CallOf(request);
    call.body = request.body;
    Send(handler.Answer(call), response);
  };
  const std::string any = R"([\s\S]*)";
  server.Get(any, answer).Post(any, answer).Delete(any, answer);
}

// Returns "host:port", with the port that was picked if `port` is 0.
std::string BindToPort(httplib::Server& server, const std::string& host, int port) {
  server.set_tcp_nodelay(true);
  // The library's own choice would let two processes share the port.
  server.set_socket_options([](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  errno = EADDRNOTAVAIL;  // Unless there is another reason.
  const int bound = port == 0 ? server.bind_to_any_port(host) : server.bind_to_port(host, port) ? port : -1;
  if (const int reason = errno; bound < 0)
    throw Error(fmt::format("cannot listen on {}: {}", Authority(host, port), std::strerror(reason)),
                "Choose another address with --listen, or none with --listen off.",
                reason == EADDRINUSE ? ErrorKind::kOvertaken : ErrorKind::kFailed);
  return Authority(host, bound);
}

}  // namespace

struct HttpServer::Running {
  std::unique_ptr<httplib::Server> server;
  std::jthread listener;
};

HttpServer::HttpServer(const Options& options, Handler& handler) : running_(std::make_unique<Running>()) {
  const bool has_tls = !options.certificate_file.empty();
  running_->server =
      has_tls ? std::make_unique<httplib::SSLServer>(options.certificate_file.c_str(), options.key_file.c_str())
              : std::make_unique<httplib::Server>();
  httplib::Server& server = *running_->server;
  if (!server.is_valid())
    throw Error(fmt::format("{} and {} are not a certificate and its key", options.certificate_file, options.key_file),
                "Both must be readable PEM files, and the key must have no password.");
  server.new_task_queue = [] { return new ThreadPerConnection; };
  Connect(server, handler, options.body_bytes_max);
  if (options.socket_path.empty()) {
    url_ = (has_tls ? "https://" : "http://") + BindToPort(server, options.host, options.port);
  } else if (!server.set_address_family(AF_UNIX).bind_to_port(SocketPath(options.socket_path).text(), /*port=*/1)) {
    throw Error::System("listen on", options.socket_path);
  }
  running_->listener = std::jthread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
}

HttpServer::~HttpServer() { running_->server->stop(); }

}  // namespace meltrun::net
