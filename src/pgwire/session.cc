#include "pgwire/session.h"

#include <simdjson.h>

#include "base/machine.h"
#include "pgwire/lexer.h"
#include "pgwire/messages.h"

namespace meltrun::pgwire {
namespace {

constexpr int64_t kSessionBytesMax = 96 * kMiB;
// An open transaction keeps snapshots from expiring, and a worker from ending.
constexpr Millis kIdleTransactionMax = std::chrono::hours(1);
constexpr Millis kForever = std::chrono::years(100);

std::string_view RequireUtf8(std::string_view text) {
  if (simdjson::validate_utf8(text)) return text;
  throw SqlError(state::kCharacterNotInRepertoire, "invalid byte sequence for encoding \"UTF8\"",
                 "Set the client's encoding to UTF8.");
}

// A count, and then that many format codes.
RowFormat TakeFormatCodes(net::WireReader& fields) {
  RowFormat format{.codes = std::vector<int16_t>(fields.Take<uint16_t>())};
  for (int16_t& code : format.codes) {
    code = fields.Take<int16_t>();
    if (code != 0 && code != 1)
      throw SqlError(state::kInvalidParameterValue, fmt::format("unsupported format code: {}", code));
  }
  return format;
}

}  // namespace

Session::Session(Channel& channel, Backend& backend, Allowance& server_allowance, Options options)
    : channel_(channel),
      backend_(backend),
      time_limit_(options.time_limit),
      allowance_(kSessionBytesMax, &server_allowance),
      executor_(channel, backend, allowance_, std::move(options.settings), options.may_change_views,
                [this] { CheckProgress(); }) {}

void Session::Run() {
  constexpr std::string_view kTypes = "QPBDECSHFdcf";
  SayReady();
  for (;;) {
    if (!channel_.has_unread_bytes() && allowance_.TakeHadLargeReservation()) ReturnFreedMemory();
    const Message message = NextMessage();
    if (message.type == 'X') return;
    if (!kTypes.contains(message.type))
      throw SqlError(state::kProtocolViolation, fmt::format("invalid frontend message type {}", int{message.type}));
    if (awaits_sync_ && message.type != 'S') continue;
    const bool ends_round = message.type == 'Q' || message.type == 'S' || message.type == 'F';
    try {
      net::WireReader fields(message.body);
      StartClock();
      Handle(message.type, fields);
    } catch (const SqlError& error) {
      AppendReport(channel_.output(), "ERROR", error);
      executor_.transaction().Fail();
      awaits_sync_ = true;
    } catch (const Error& error) {
      throw SqlError(state::kProtocolViolation, error.what());
    }
    // The message after a Describe is nearly always the Execute that goes on with the query.
    if (message.type != 'D' || !channel_.has_whole_message()) backend_.Yield();
    if (ends_round) {
      SayReady();
    } else if (message.type == 'H' || awaits_sync_ || std::ssize(channel_.output()) > 64 * kKiB) {
      backend_.Yield();
      channel_.Flush();
    }
  }
}

Message Session::NextMessage() {
  const TransactionState& transaction = executor_.transaction();
  Millis timeout = transaction.is_open() ? kIdleTransactionMax : kForever;
  if (const Millis own = transaction.settings().Duration("idle_in_transaction_session_timeout");
      transaction.is_open() && own > Millis(0))
    timeout = std::min(timeout, own);
  const bool was_idle = !channel_.has_unread_bytes();
  std::optional<Message> message = channel_.Read(allowance_, kMessageBytesMax, timeout);
  if (was_idle) is_canceled_ = false;  // The request came too late for its statement.
  if (message) return *std::move(message);
  throw SqlError(state::kIdleInTransactionTimeout, "terminating connection due to idle-in-transaction timeout",
                 "End each transaction, or turn on autocommit.");
}

void Session::Handle(char type, net::WireReader& fields) {
  switch (type) {
    case 'Q': return RunSimpleQuery(RequireUtf8(fields.Name()));
    case 'P': return Parse(fields);
    case 'B': return Bind(fields);
    case 'D': return Describe(fields);
    case 'E': return Execute(fields);
    case 'C': return Close(fields);
    case 'F': throw SqlError(state::kFeatureNotSupported, "function calls by OID are not supported");
    default: return;  // Sync, Flush, or the data of a COPY FROM that was refused.
  }
}

void Session::RunSimpleQuery(std::string_view text) {
  bool is_empty = true;
  for (Lexer sql(text); !sql.Peek().is_end(); sql.Take(";")) {
    const std::string_view statement = sql.TakeUntil(";");
    if (statement.empty()) continue;
    is_empty = false;
    StartClock();
    CheckProgress();
    Portal bound{executor_.Prepare("", Command::Parse(statement), {})};
    if (const Command& command = bound.statement->command; command.kind == Command::Kind::kFetch)
      bound.format = executor_.PortalNamed(command.name)->format;
    const std::shared_ptr<Portal> portal = executor_.Bind("", std::move(bound));
    if (const std::vector<Column> columns = executor_.Describe(*portal); !columns.empty())
      AppendDescription(channel_.output(), columns, portal->format);
    executor_.Execute(*portal, Command::kAllRows);
    if (std::ssize(channel_.output()) > 64 * kKiB) channel_.Flush();
  }
  if (is_empty) AppendEmptyMessage(channel_.output(), 'I');
}

void Session::Parse(net::WireReader& fields) {
  const std::string name(fields.Name());
  Lexer sql(RequireUtf8(fields.Name()));
  std::vector<Oid> types(fields.Take<uint16_t>());
  for (Oid& type : types) type = fields.Take<Oid>();
  const std::string_view text = sql.TakeUntil(";");
  while (sql.Take(";")) continue;
  if (!sql.Peek().is_end())
    throw SqlError(state::kSyntaxError, "cannot insert multiple commands into a prepared statement");
  executor_.Prepare(name, Command::Parse(text), std::move(types));
  AppendEmptyMessage(channel_.output(), '1');
}

void Session::Bind(net::WireReader& fields) {
  const std::string name(fields.Name());
  Portal portal{executor_.StatementNamed(std::string(fields.Name()))};
  const std::vector<Oid>& types = portal.statement->parameter_types;
  const RowFormat formats = TakeFormatCodes(fields);
  const size_t count = fields.Take<uint16_t>();
  if (count != types.size() || (formats.codes.size() > 1 && formats.codes.size() != count))
    throw SqlError(
        state::kProtocolViolation,
        fmt::format("bind message supplies {} parameters, but prepared statement requires {}", count, types.size()));
  for (size_t i = 0; i < count; ++i) {
    const auto length = fields.Take<int32_t>();
    const std::string_view value = length < 0 ? "" : fields.Bytes(length);
    const bool is_binary = formats.IsBinary(i);
    portal.parameters.emplace_back(types[i], is_binary, length < 0,
                                   std::string(is_binary ? value : RequireUtf8(value)));
  }
  // A binary value cannot be read without its type.
  if (std::ranges::any_of(portal.parameters,
                          [](const Parameter& one) { return one.type == 0 && one.is_binary && !one.is_null; })) {
    executor_.Describe(*portal.statement);
    for (size_t i = 0; i < count; ++i) portal.parameters[i].type = types[i];
  }
  portal.format = TakeFormatCodes(fields);
  executor_.Bind(name, std::move(portal));
  AppendEmptyMessage(channel_.output(), '2');
}

void Session::Describe(net::WireReader& fields) {
  const bool is_portal = fields.Bytes(1) == "P";
  const std::string name(fields.Name());
  if (is_portal) {
    const std::shared_ptr<Portal> portal = executor_.PortalNamed(name);
    const std::vector<Column> columns = executor_.Describe(*portal);
    return AppendDescription(channel_.output(), columns, portal->format);
  }
  const std::shared_ptr<Statement> statement = executor_.StatementNamed(name);
  const std::vector<Column>& columns = executor_.Describe(*statement);
  {
    MessageWriter parameters(channel_.output(), 't');
    parameters.Int16(statement->parameter_types.size());
    for (const Oid type : statement->parameter_types) parameters.Int32(type);
  }
  AppendDescription(channel_.output(), columns, {});
}

void Session::Execute(net::WireReader& fields) {
  const std::shared_ptr<Portal> portal = executor_.PortalNamed(std::string(fields.Name()));
  const auto rows_max = fields.Take<int32_t>();
  executor_.Execute(*portal, rows_max > 0 ? rows_max : Command::kAllRows);
}

void Session::Close(net::WireReader& fields) {
  if (fields.Bytes(1) == "P") {
    executor_.ClosePortal(std::string(fields.Name()));
  } else {
    executor_.CloseStatement(std::string(fields.Name()));
  }
  AppendEmptyMessage(channel_.output(), '3');
}

void Session::SayReady() {
  awaits_sync_ = false;
  executor_.EndRound();
  const TransactionState& transaction = executor_.transaction();
  for (const Settings::Definition& setting : Settings::Definitions()) {
    if (!setting.is_reported) continue;
    const std::string value = transaction.settings().Get(setting.name);
    const auto [entry, is_new] = reported_.emplace(setting.name, value);
    if (std::exchange(entry->second, value) != value || is_new)
      MessageWriter(channel_.output(), 'S').String(setting.name).String(value);
  }
  MessageWriter(channel_.output(), 'Z').Bytes(transaction.has_failed() ? "E" : transaction.is_open() ? "T" : "I");
  channel_.Flush();
}

void Session::StartClock() {
  statement_start_ = std::chrono::steady_clock::now();
  statement_timeout_ = executor_.transaction().settings().Duration("statement_timeout");
}

void Session::CheckProgress() {
  if (channel_.IsClosed()) throw net::Disconnected();
  if (is_canceled_.exchange(false)) throw SqlError(state::kQueryCanceled, "canceling statement due to user request");
  const auto elapsed = std::chrono::steady_clock::now() - statement_start_;
  if (statement_timeout_ > Millis(0) && elapsed > statement_timeout_)
    throw SqlError(state::kQueryCanceled, "canceling statement due to statement timeout");
  if (elapsed > time_limit_)
    throw SqlError(state::kQueryCanceled,
                   fmt::format("canceling statement, as it took longer than {}", FormatDuration(time_limit_)),
                   "The server's limit is set by --sql-timeout.");
}

}  // namespace meltrun::pgwire
