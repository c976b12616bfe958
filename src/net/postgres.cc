#include "net/postgres.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>

#include <array>

#include "net/http.h"

namespace meltrun::net {
namespace {

template <class Call>
auto WithParameters(const std::string& url, const Properties& defaults, Call call) {
  std::vector names = {"connect_timeout", "keepalives_idle", "tcp_user_timeout", "fallback_application_name",
                       "client_encoding"};
  std::vector values = {"10", "30", "60000", "meltrun", "UTF8"};
  for (const auto& [name, value] : defaults) {
    names.push_back(name.c_str());
    values.push_back(value.c_str());
  }
  // The address comes last, so what it says wins. Empty values count as absent.
  names.insert(names.end(), {"dbname", nullptr});
  values.push_back(url.c_str());
  return call(names.data(), values.data(), /*expand_dbname=*/1);
}

}  // namespace

bool IsPostgresUrl(std::string_view text) {
  return text.starts_with("postgres://") || text.starts_with("postgresql://");
}

// libpq's own complaints about an address quote it, password and all.
void RequirePostgresUrl(const std::string& url, std::string_view label) {
  const std::string_view rest = std::string_view(url).substr(IsPostgresUrl(url) ? url.find("://") + 3 : 0);
  const size_t at = rest.substr(0, rest.find('?', rest.find('/'))).rfind('@');
  char* raw = nullptr;
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> parsed(PQconninfoParse(url.c_str(), &raw),
                                                                            PQconninfoFree);
  const std::unique_ptr<char, decltype(&PQfreemem)> complaint(raw, PQfreemem);
  if (IsPostgresUrl(url) && (at == std::string_view::npos || rest.find_first_of("@/?") == at)) {
    if (parsed) return;
    if (const std::string_view text = raw ? raw : ""; text.starts_with("invalid URI query parameter")) {
      throw Error::Usage(
          fmt::format("{} has an {}", label, absl::StripAsciiWhitespace(text)),
          "Use libpq's parameters, such as sslmode=require, and options=-csearch_path%3DNAME for a schema.");
    }
  }
  throw Error::Usage(fmt::format("{} is not a valid PostgreSQL address", label),
                     "Write it like postgresql://user:password@host:5432/database. Percent-encode any of @ / ? % in "
                     "the password, or give it in PGPASSWORD.");
}

std::string WithoutSecrets(const std::string& postgres_url) {
  constexpr std::array kPublic = {"host",
                                  "port",
                                  "user",
                                  "dbname",
                                  "service",
                                  "passfile",
                                  "sslmode",
                                  "sslrootcert",
                                  "sslcert",
                                  "sslkey",
                                  "target_session_attrs"};
  const auto [place, query] =
      std::pair<std::string, std::string>(absl::StrSplit(postgres_url, absl::MaxSplits('?', 1)));
  std::string url = place;
  const size_t colon = url.find(':', url.find("://") + 3);
  if (const size_t at = url.find('@'); at != std::string::npos && colon < at) url.erase(colon, at - colon);
  for (const std::string_view parameter : absl::StrSplit(query, '&')) {
    if (std::ranges::contains(kPublic, parameter.substr(0, parameter.find('='))))
      url += fmt::format("{}{}", url.contains('?') ? '&' : '?', parameter);
  }
  return url;
}

bool HasSeveralHosts(const std::string& postgres_url) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> parsed(
      PQconninfoParse(postgres_url.c_str(), nullptr), PQconninfoFree);
  for (const PQconninfoOption* option = parsed.get(); option != nullptr && option->keyword != nullptr; ++option) {
    if (std::string_view(option->keyword).starts_with("host") && option->val != nullptr &&
        std::string_view(option->val).contains(','))
      return true;
  }
  return false;
}

bool PostgresAnswers(const std::string& url) { return WithParameters(url, {}, PQpingParams) == PQPING_OK; }

PostgresConnection::PostgresConnection(Options options)
    : options_(std::move(options)),
      connection_(WithParameters(options_.url, options_.defaults, PQconnectdbParams), PQfinish),
      copied_(nullptr, PQfreemem),
      socket_(PQsocket(connection_.get())) {
  if (!is_open()) Fail();
  PQsetNoticeProcessor(connection_.get(), [](void*, const char*) {}, nullptr);
}

bool PostgresConnection::is_open() const { return PQstatus(connection_.get()) == CONNECTION_OK; }
bool PostgresConnection::is_idle() const { return PQtransactionStatus(connection_.get()) == PQTRANS_IDLE; }
int PostgresConnection::backend_pid() const { return PQbackendPID(connection_.get()); }
int PostgresConnection::server_version() const { return PQserverVersion(connection_.get()); }

// A parameter overrides what the URL says before it.
std::string PostgresConnection::PinnedUrl() const {
  const pg_conn* connection = connection_.get();
  const std::string& url = options_.url;
  return fmt::format("{}{}host={}&hostaddr={}&port={}", url,
                     !url.contains('?')                         ? "?"
                     : url.ends_with('?') || url.ends_with('&') ? ""
                                                                : "&",
                     Escaped(PQhost(connection)), Escaped(PQhostaddr(connection)), Escaped(PQport(connection)));
}

PostgresConnection::Result PostgresConnection::Execute(const std::string& statement, const Values& parameters) {
  std::vector<const char*> values;
  for (const auto& value : parameters) values.push_back(value ? value->c_str() : nullptr);
  const int sent = values.empty()
                       ? PQsendQuery(connection_.get(), statement.c_str())
                       : PQsendQueryParams(connection_.get(), statement.c_str(), static_cast<int>(values.size()),
                                           nullptr, values.data(), nullptr, nullptr, 0);
  if (sent == 0) Fail();
  return ReadResults();
}

void PostgresConnection::AwaitResult() {
  while (PQisBusy(connection_.get()) != 0) {
    pollfd input{socket_, POLLIN};
    if (poll(&input, 1, 200) > 0 && PQconsumeInput(connection_.get()) == 0) Fail();
    try {
      if (input.revents == 0 && while_waiting) while_waiting();
    } catch (const Error&) {
      const std::unique_ptr<PGcancelConn, decltype(&PQcancelFinish)> cancel(PQcancelCreate(connection_.get()),
                                                                            PQcancelFinish);
      PQcancelBlocking(cancel.get());
      throw;
    }
  }
}

PostgresConnection::Result PostgresConnection::ReadResults() {
  using Answer = std::unique_ptr<PGresult, decltype(&PQclear)>;
  Answer last(nullptr, PQclear);
  for (is_copying_ = false; !is_copying_;) {
    AwaitResult();
    Answer next(PQgetResult(connection_.get()), PQclear);
    if (!next) break;
    const ExecStatusType status = PQresultStatus(next.get());
    is_copying_ = status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH || status == PGRES_COPY_IN;
    if (status == PGRES_COPY_IN) Fail("the server has ended the stream", "57P01");
    if (!last || PQresultStatus(last.get()) != PGRES_FATAL_ERROR) last = std::move(next);
  }
  if (PQresultStatus(last.get()) == PGRES_FATAL_ERROR) {
    const char* state = PQresultErrorField(last.get(), PG_DIAG_SQLSTATE);
    Fail(PQresultErrorMessage(last.get()), state ? state : "");
  }
  Result result{.changed_rows = std::strtoll(PQcmdTuples(last.get()), nullptr, 10)};
  for (int row = 0; row < PQntuples(last.get()); ++row) {
    Values& cells = result.rows.emplace_back(PQnfields(last.get()));
    for (int i = 0; i < std::ssize(cells); ++i) {
      if (PQgetisnull(last.get(), row, i) == 0) cells[i] = PQgetvalue(last.get(), row, i);
    }
  }
  return result;
}

std::optional<std::string_view> PostgresConnection::TakeCopied() {
  char* bytes = nullptr;
  int size = PQgetCopyData(connection_.get(), &bytes, /*async=*/1);
  if (size == 0)
    size = PQconsumeInput(connection_.get()) == 0 ? -2 : PQgetCopyData(connection_.get(), &bytes, /*async=*/1);
  copied_.reset(bytes);
  if (size > 0) return std::string_view(bytes, size);
  if (size == -2) Fail();
  if (size == -1) ReadResults();
  return std::nullopt;
}

void PostgresConnection::AwaitInput(Millis timeout) const {
  pollfd input{socket_, POLLIN};
  if (poll(&input, 1, 0) > 0) return;
  // The server sends 8 KiB at a time, and waking for each would cost more than reading it.
  if (poll(&input, 1, static_cast<int>(timeout.count())) > 0) std::this_thread::sleep_for(Millis(1));
}

void PostgresConnection::SendCopied(std::string_view message) {
  if (PQputCopyData(connection_.get(), message.data(), static_cast<int>(message.size())) != 1 ||
      PQflush(connection_.get()) != 0)
    Fail();
}

void PostgresConnection::EndCopy() {
  if (PQputCopyEnd(connection_.get(), nullptr) != 1) Fail();
}

void PostgresConnection::Fail(std::string reason, const std::string& state) const {
  if (reason.empty()) reason = PQerrorMessage(connection_.get());
  absl::RemoveExtraAsciiWhitespace(&reason);
  // Of a connection, a shutdown, or a wait for a lock.
  const bool may_pass =
      !is_open() || state.starts_with("08") || state.starts_with("57") || state.starts_with("40") || state == "55P03";
  throw PostgresError(Error(fmt::format("{} {}: {}", options_.role, Redacted(options_.url),
                                        absl::StrReplaceAll(reason, {{"\n", " "}, {"\t", " "}})),
                            options_.hint, may_pass ? ErrorKind::kOutage : ErrorKind::kFailed),
                      state);
}

}  // namespace meltrun::net
