#include "net/tcp_server.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.h"
#include "net/http.h"

namespace meltrun::net {
namespace {

void SetSocketOption(int descriptor, int level, int name, int value) {
  setsockopt(descriptor, level, name, &value, sizeof value);
}

// `name_of` is getsockname or getpeername.
Endpoint EndpointOf(int descriptor, int (*name_of)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (name_of(descriptor, address, &length) != 0 || getnameinfo(address, length, host.data(), host.size(), port.data(),
                                                                port.size(), NI_NUMERICHOST | NI_NUMERICSERV) != 0)
    return {};
  return {host.data(), std::stoi(port.data())};
}

int ListenOn(const Endpoint& address) {
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(address.address.c_str(), std::to_string(address.port).c_str(), &hints, &first) != 0) first = nullptr;
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  int reason = EADDRNOTAVAIL;
  for (const addrinfo* one = first; one != nullptr && reason != EADDRINUSE; one = one->ai_next) {
    const int descriptor = socket(one->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    SetSocketOption(descriptor, SOL_SOCKET, SO_REUSEADDR, 1);
    if (bind(descriptor, one->ai_addr, one->ai_addrlen) == 0 && listen(descriptor, SOMAXCONN) == 0) return descriptor;
    reason = errno;
    close(descriptor);
  }
  throw Error(fmt::format("cannot listen on {}: {}", Authority(address.address, address.port), std::strerror(reason)),
              "", reason == EADDRINUSE ? ErrorKind::kOvertaken : ErrorKind::kFailed);
}

}  // namespace

TlsIdentity::TlsIdentity(const std::string& certificate_file, const std::string& key_file)
    : context_(SSL_CTX_new(TLS_server_method()), SSL_CTX_free) {
  SSL_CTX_set_min_proto_version(context(), TLS1_2_VERSION);
  SSL_CTX_set_options(context(), SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_ctrl(context(), SSL_CTRL_MODE, SSL_MODE_ENABLE_PARTIAL_WRITE, nullptr);
  // OpenSSL would ask for a key's password on the terminal.
  SSL_CTX_set_default_passwd_cb(context(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context(), certificate_file.c_str()) != 1 ||
      SSL_CTX_use_PrivateKey_file(context(), key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context()) != 1)
    throw Error(fmt::format("{} and {} are not a certificate and its key", certificate_file, key_file),
                "Both must be readable PEM files, and the key must have no password.");
}

std::string TlsIdentity::CertificateHash() const {
  X509* certificate = SSL_CTX_get0_certificate(context());
  int algorithm = NID_undef;
  X509_get_signature_info(certificate, &algorithm, nullptr, nullptr, nullptr);
  const EVP_MD* digest =
      algorithm == NID_md5 || algorithm == NID_sha1 ? EVP_sha256() : EVP_get_digestbyname(OBJ_nid2sn(algorithm));
  std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
  unsigned length = 0;
  if (digest != nullptr) X509_digest(certificate, digest, hash.data(), &length);
  return {hash.begin(), hash.begin() + length};
}

TcpConnection::TcpConnection(int descriptor) : descriptor_(descriptor) {
  SetSocketOption(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
  // A machine that has vanished is noticed within two minutes.
  SetSocketOption(descriptor, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetSocketOption(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  SetSocketOption(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  SetSocketOption(descriptor, IPPROTO_TCP, TCP_KEEPCNT, 6);
}

TcpConnection::~TcpConnection() {
  if (tls_ && SSL_is_init_finished(tls_.get()) == 1) SSL_shutdown(tls_.get());
  close(descriptor_);
}

size_t TcpConnection::Transfer(int16_t event, Millis timeout, const std::function<ssize_t()>& attempt) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (;;) {
    if (tls_) ERR_clear_error();
    const ssize_t moved = attempt();
    if (moved > 0) return moved;
    pollfd awaited{descriptor_, event};
    if (tls_) {
      const int need = SSL_get_error(tls_.get(), static_cast<int>(moved));
      if (need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE) throw Disconnected();
      awaited.events = need == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    } else if (moved == 0 || (errno != EAGAIN && errno != EINTR)) {
      throw Disconnected();
    }
    const auto left = std::chrono::ceil<Millis>(deadline - std::chrono::steady_clock::now());
    if (left <= Millis(0)) return 0;
    poll(&awaited, 1, static_cast<int>(std::min<Millis>(left, std::chrono::hours(1)).count()));
  }
}

size_t TcpConnection::Read(std::span<char> buffer, Millis timeout) {
  return Transfer(POLLIN, timeout, [&]() -> ssize_t {
    return tls_ ? SSL_read(tls_.get(), buffer.data(), static_cast<int>(buffer.size()))
                : recv(descriptor_, buffer.data(), buffer.size(), 0);
  });
}

size_t TcpConnection::Write(std::string_view bytes, Millis timeout) {
  return Transfer(POLLOUT, timeout, [&]() -> ssize_t {
    return tls_ ? SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size()))
                : send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  });
}

bool TcpConnection::IsClosed() {
  pollfd awaited{descriptor_, POLLRDHUP};
  return poll(&awaited, 1, 0) > 0;
}

void TcpConnection::StartTls(const TlsIdentity& identity) {
  tls_.reset(SSL_new(identity.context()), SSL_free);
  SSL_set_fd(tls_.get(), descriptor_);
  SSL_set_accept_state(tls_.get());
}

std::optional<uid_t> TcpConnection::ClientUser() const {
  return SocketOwner(EndpointOf(descriptor_, getpeername), EndpointOf(descriptor_, getsockname));
}

void TcpConnection::Shut() const { shutdown(descriptor_, SHUT_RDWR); }

TcpServer::TcpServer(const Endpoint& address, size_t connections_max, std::function<void(TcpConnection&)> serve)
    : connections_max_(connections_max),
      serve_(std::move(serve)),
      descriptor_(ListenOn(address)),
      acceptor_(std::bind_front(&TcpServer::Accept, this)) {
  std::signal(SIGPIPE, SIG_IGN);  // OpenSSL writes without MSG_NOSIGNAL.
}

TcpServer::~TcpServer() {
  acceptor_.request_stop();
  shutdown(descriptor_, SHUT_RDWR);
  acceptor_.join();
  close(descriptor_);
  for (const Served& one : served_) {
    if (const auto connection = one.connection.lock()) connection->Shut();
  }
}

int TcpServer::port() const { return EndpointOf(descriptor_, getsockname).port; }

void TcpServer::Accept(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const int accepted = accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (accepted < 0) {  // As when the process has too many open files.
      SleepUnlessStopped(stop, Millis(50));
      continue;
    }
    auto connection = std::make_shared<TcpConnection>(accepted);
    served_.remove_if([](const Served& one) { return one.connection.expired(); });
    if (served_.size() >= connections_max_) continue;
    served_.push_back({connection});
    try {
      served_.back().thread = std::async(
          std::launch::async, [this, own = std::move(connection)]() mutable { serve_(*std::exchange(own, {})); });
    } catch (const std::system_error&) {
      served_.pop_back();  // No thread could be started.
    }
  }
}

}  // namespace meltrun::net
