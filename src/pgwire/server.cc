#include "pgwire/server.h"

#include <absl/cleanup/cleanup.h>
#include <unistd.h>

#include "base/random.h"
#include "pgwire/messages.h"

namespace meltrun::pgwire {
namespace {

// Room for the connections that are logging in, or only cancel a statement.
constexpr size_t kOtherConnectionsMax = 256;

std::optional<net::TlsIdentity> TlsIdentityIn(const Server::Options& options) {
  if (options.certificate_file.empty()) return std::nullopt;
  return net::TlsIdentity(options.certificate_file, options.key_file);
}

// The tokens that are set, with the one that may change views first.
std::vector<std::string> PasswordsIn(const Server::Options& options) {
  std::vector<std::string> passwords = {options.token, options.read_token};
  std::erase(passwords, "");
  return passwords;
}

}  // namespace

Server::Server(Options options, std::function<std::unique_ptr<Backend>()> new_backend)
    : options_(std::move(options)),
      new_backend_(std::move(new_backend)),
      tls_(TlsIdentityIn(options_)),
      verifiers_(PasswordsIn(options_)),
      tcp_(options_.address, options_.sessions_max + kOtherConnectionsMax, std::bind_front(&Server::Serve, this)) {}

void Server::Serve(net::TcpConnection& connection) try {
  Channel channel(connection);
  try {
    Converse(connection, channel);
  } catch (const net::Disconnected&) {
    throw;
  } catch (const std::exception& exception) {
    AppendReport(channel.output(), "FATAL", SqlError::From(exception));
    channel.Flush();
  }
} catch (const net::Disconnected&) {
  return;
}

void Server::Converse(net::TcpConnection& connection, Channel& channel) {
  using enum Startup::Kind;
  Startup startup = Startup::Read(channel);
  const auto answer_request = [&](bool starts_tls) {
    // These would later be taken for encrypted bytes.
    if (channel.has_unread_bytes()) throw SqlError(state::kProtocolViolation, "received data after encryption request");
    channel.output() += starts_tls ? 'S' : 'N';
    channel.Flush();
    if (starts_tls && tls_) connection.StartTls(*tls_);
    startup = Startup::Read(channel);
  };
  if (startup.kind == kGssRequest) answer_request(false);
  const bool is_encrypted = startup.kind == kTlsRequest && tls_;
  if (startup.kind == kTlsRequest) answer_request(is_encrypted);
  if (startup.kind == kCancel) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = sessions_.find(startup.cancel_key); found != sessions_.end()) found->second->Cancel();
    return;
  }
  if (tls_ && !is_encrypted)
    throw SqlError(state::kInvalidAuthorization, "this server needs TLS",
                   "Connect with sslmode=require or verify-full.");
  const bool may_change_views = Admit(connection, channel);
  const std::unique_ptr<Backend> backend = new_backend_();
  Session session(channel, *backend, allowance_, {SettingsOf(startup), may_change_views, options_.time_limit});
  const std::string key = Register(session);
  const absl::Cleanup unregister = [&] {
    const std::scoped_lock lock(mutex_);
    sessions_.erase(key);
  };
  MessageWriter(channel.output(), 'R').Int32(/*AuthenticationOk*/ 0);
  MessageWriter(channel.output(), 'K').Bytes(key);
  session.Run();
}

// Returns whether the client may change views. Throws if it may not come in.
bool Server::Admit(const net::TcpConnection& connection, Channel& channel) {
  if (!verifiers_.salted_passwords.empty()) {
    Scram scram(verifiers_, tls_ ? tls_->CertificateHash() : "");
    return Authenticate(channel, scram) == 0 && !options_.token.empty();
  }
  if (connection.ClientUser() == geteuid()) return true;
  throw SqlError(state::kInvalidAuthorization, "without a token, this server answers only the user who runs it",
                 "To let others in, start it with MELTRUN_TOKEN or MELTRUN_READ_TOKEN.");
}

// Returns the session's key: what the protocol calls a process id, which must be positive, and a secret.
std::string Server::Register(Session& session) {
  const std::scoped_lock lock(mutex_);
  if (sessions_.size() >= options_.sessions_max)
    throw SqlError(state::kTooManyConnections, "sorry, too many clients already",
                   fmt::format("The server takes {}, as --sql-connections says.", options_.sessions_max));
  std::string key;
  do {
    key = RandomBytes(8);
    key[0] = static_cast<char>(key[0] & '\x7f');
  } while (!sessions_.emplace(key, &session).second);
  return key;
}

}  // namespace meltrun::pgwire
