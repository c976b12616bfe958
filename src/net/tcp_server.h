#pragma once

#include <functional>
#include <future>
#include <list>
#include <memory>
#include <thread>

#include "net/socket_owner.h"
#include "net/stream.h"

struct ssl_st;
struct ssl_ctx_st;

namespace meltrun::net {

// A server's certificate and private key.
class TlsIdentity {
 public:
  // Reads two PEM files. Throws unless they are a certificate and its key.
  TlsIdentity(const std::string& certificate_file, const std::string& key_file);

  ssl_ctx_st* context() const { return context_.get(); }
  // The hash that RFC 5929 calls tls-server-end-point. Empty if the certificate's signature algorithm has no hash.
  std::string CertificateHash() const;

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

// The server's end of a TCP connection.
class TcpConnection final : public Stream {
 public:
  explicit TcpConnection(int descriptor);
  TcpConnection(const TcpConnection&) = delete;
  ~TcpConnection() override;

  size_t Read(std::span<char> buffer, Millis timeout) override;
  size_t Write(std::string_view bytes, Millis timeout) override;
  bool IsClosed() override;

  // Encrypts all later bytes. The next Read makes the handshake.
  void StartTls(const TlsIdentity& identity);
  // The user who owns the other end, if that is on this machine.
  std::optional<uid_t> ClientUser() const;
  // Makes the calls of any thread throw Disconnected.
  void Shut() const;

 private:
  // Repeats `attempt`, which reads or writes without waiting, until it has moved some bytes.
  size_t Transfer(int16_t event, Millis timeout, const std::function<ssize_t()>& attempt);

  int descriptor_;
  std::shared_ptr<ssl_st> tls_;
};

// Accepts TCP connections from its construction to its destruction, and serves each on a thread of its own.
class TcpServer {
 public:
  // Port 0 picks a free port. Connections beyond `connections_max` are closed at once. `serve` must not throw. Throws
  // ErrorKind::kOvertaken if the port is in use.
  TcpServer(const Endpoint& address, size_t connections_max, std::function<void(TcpConnection&)> serve);
  TcpServer(const TcpServer&) = delete;
  // Shuts the open connections, and waits for their threads.
  ~TcpServer();

  int port() const;

 private:
  struct Served {
    std::weak_ptr<TcpConnection> connection;
    std::future<void> thread;
  };

  void Accept(const std::stop_token& stop);

  const size_t connections_max_;
  const std::function<void(TcpConnection&)> serve_;
  int descriptor_;
  std::list<Served> served_;
  std::jthread acceptor_;
};

}  // namespace meltrun::net
