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
// Throws a usage error that calls it by `label`, and does not quote it.
void RequirePostgresUrl(const std::string& url, std::string_view label);
// With only the user and the parameters that are known to be no secret.
std::string WithoutSecrets(const std::string& postgres_url);
// Whether a server takes connections there, be they this user's or not.
bool PostgresAnswers(const std::string& url);

// Its kind is kOutage if the connection was lost.
struct PostgresError : Error {
  PostgresError(const Error& error, std::string sql_state) : Error(error), state(std::move(sql_state)) {}

  std::string state;  // Like "42501". Empty unless the server refused a statement.
};

// For one thread at a time.
class PostgresConnection {
 public:
  using Values = std::vector<std::optional<std::string>>;
  struct Result {
    std::vector<Values> rows;
    int64_t changed_rows = 0;
  };
  struct Options {
    std::string url;
    Properties defaults;  // libpq's parameters, for where the URL is silent.
    std::string role;     // What errors call the server.
    std::string hint;
  };

  explicit PostgresConnection(Options options);

  bool is_open() const;
  bool is_idle() const;
  int server_version() const;  // Like 180001.
  // The server process, as the other end named it. A connection pooler makes one up.
  int backend_pid() const;

  // Parameters are written $1, $2 and so on. Without any, there may be several statements, and the last one's result.
  Result Execute(const std::string& statement, const Values& parameters = {});

  // After a statement that starts a copy: its next message, which lasts until the next call. Nothing if none has come,
  // or if the copy has ended.
  std::optional<std::string_view> TakeCopied();
  bool is_copying() const { return is_copying_; }
  // Until there may be more to take. Another thread may send meanwhile.
  void AwaitInput(Millis patience) const;
  void SendCopied(std::string_view message);
  void EndCopy();

  // Called several times a second while a statement keeps it waiting. If it throws, the statement is cancelled.
  std::function<void()> while_waiting;

 private:
  Result Conclude();
  void AwaitResult();
  [[noreturn]] void Fail(std::string reason = "", const std::string& state = "") const;

  const Options options_;
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
  std::unique_ptr<char, void (*)(void*)> copied_;
  int socket_ = -1;
  bool is_copying_ = false;
};

}  // namespace meltrun::net
