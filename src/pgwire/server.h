#pragma once

#include <map>
#include <mutex>

#include "net/tcp_server.h"
#include "pgwire/login.h"
#include "pgwire/session.h"

namespace meltrun::pgwire {

// Serves PostgreSQL's clients from its construction to its destruction. Without a token it admits only the user who
// runs it.
class Server {
 public:
  struct Options {
    net::Endpoint address;
    std::string token;             // The password that may also change views.
    std::string read_token;        // The password that may only read.
    std::string certificate_file;  // A PEM file. If it is set, clients must use TLS.
    std::string key_file;
    size_t sessions_max = 100;
    Millis time_limit = std::chrono::minutes(10);  // For one statement.
  };

  // `new_backend` is called for each session. Throws ErrorKind::kOvertaken if the port is in use.
  Server(Options options, std::function<std::unique_ptr<Backend>()> new_backend);

  int port() const { return tcp_.port(); }

 private:
  void Serve(net::TcpConnection& connection);
  void Converse(net::TcpConnection& connection, Channel& channel);
  bool Admit(const net::TcpConnection& connection, Channel& channel);
  std::string Register(Session& session);

  const Options options_;
  const std::function<std::unique_ptr<Backend>()> new_backend_;
  const std::optional<net::TlsIdentity> tls_;
  const Scram::Verifiers verifiers_;
  Allowance allowance_{256 * kMiB};
  std::mutex mutex_;
  std::map<std::string, Session*> sessions_;  // By the key that cancels their statements.
  net::TcpServer tcp_;
};

}  // namespace meltrun::pgwire
