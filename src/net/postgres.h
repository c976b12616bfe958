#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/properties.h"

struct pg_conn;

namespace meltrun::net {

bool IsPostgresUrl(std::string_view text);
// Throws a usage error unless `url` is a valid PostgreSQL URL. The message refers to it as `label` and never quotes it,
// since it may hold a password.
void RequirePostgresUrl(const std::string& url, std::string_view label);
// Returns the URL without its password, and with only those parameters that are known not to be secret.
std::string WithoutSecrets(const std::string& postgres_url);
bool HasSeveralHosts(const std::string& postgres_url);
// Whether a server at `url` accepts connections. The URL's credentials need not be valid.
bool PostgresAnswers(const std::string& url);

// An error from PostgresConnection. Its kind is kOutage if a retry may succeed, as after a lost connection, a shutdown
// or a deadlock.
struct PostgresError : Error {
  PostgresError(const Error& error, std::string sql_state) : Error(error), state(std::move(sql_state)) {}

  std::string state;  // The SQLSTATE, like "42501". Empty unless the server sent one.
};

// A libpq connection, which runs statements and COPY or replication streams. Failures throw PostgresError. Not
// thread-safe, except as noted at AwaitInput.
class PostgresConnection {
 public:
  // The values of a row or of a statement's parameters, as text. NULL is nullopt.
  using Values = std::vector<std::optional<std::string>>;
  struct Result {
    std::vector<Values> rows;
    int64_t changed_rows = 0;
  };
  struct Options {
    std::string url;
    Properties defaults;  // libpq parameters, which the URL overrides.
    std::string role;     // What error messages call the server.
    std::string hint;     // The hint of every error.
  };

  explicit PostgresConnection(Options options);

  bool is_open() const;
  bool is_idle() const;        // Whether no transaction or statement is in progress.
  int server_version() const;  // Like 180001.
  // The server process id that was reported on connecting. A connection pooler reports a made-up one.
  int backend_pid() const;
  // The URL, narrowed to the one host and address that this connection has reached.
  std::string PinnedUrl() const;

  // Runs `statement`, whose parameters are written $1, $2 and so on. Without parameters it may be several statements,
  // and the last one's result is returned.
  Result Execute(const std::string& statement, const Values& parameters = {});

  // After a statement that starts a COPY or replication stream, returns the stream's next message without blocking. The
  // message is valid until the next call. Returns nullopt if none has arrived or the stream has ended; is_copying tells
  // which.
  std::optional<std::string_view> TakeCopied();
  bool is_copying() const { return is_copying_; }
  // Waits up to `timeout` until TakeCopied may have a message. Another thread may call SendCopied meanwhile.
  void AwaitInput(Millis timeout) const;
  // Sends a message to the server within the stream.
  void SendCopied(std::string_view message);
  // Tells the server that the client's side of the stream has ended.
  void EndCopy();

  // Called several times a second while waiting for a statement's result. If it throws, the statement is cancelled.
  std::function<void()> while_waiting;

 private:
  Result ReadResults();
  void AwaitResult();
  [[noreturn]] void Fail(std::string reason = "", const std::string& state = "") const;

  const Options options_;
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
  std::unique_ptr<char, void (*)(void*)> copied_;
  int socket_ = -1;
  bool is_copying_ = false;
};

}  // namespace meltrun::net
