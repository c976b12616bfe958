#include "pgwire/executor.h"

#include "base/text.h"
#include "pgwire/messages.h"

namespace meltrun::pgwire {
namespace {

using CommandKind = Command::Kind;

// What a statement, a portal or a parameter takes in memory besides its text.
constexpr size_t kObjectBytes = 1'024;
constexpr size_t kItemBytes = 64;

bool ReturnsRows(const Command& command) {
  return command.kind == CommandKind::kQuery || command.kind == CommandKind::kShow ||
         command.kind == CommandKind::kExecute;
}

size_t SizeOf(const Command& command) {
  size_t bytes = kObjectBytes + command.name.size() + command.query.size() + command.format.null_text.size();
  for (const auto& texts : {command.arguments, command.format.quoted_columns}) {
    for (const std::string& text : texts) bytes += kItemBytes + text.size();
  }
  for (const auto& [name, value] : command.assignments) bytes += name.size() + value.value_or("").size();
  return bytes;
}

Command ParseQuery(std::string_view text) {
  Command command = Command::Parse(text);
  if (command.kind != CommandKind::kQuery) throw SqlError(state::kSyntaxError, "a query is expected: " + Excerpt(text));
  return command;
}

}  // namespace

Executor::Executor(Channel& channel, Backend& backend, Allowance& allowance, Settings settings, bool may_change_views,
                   Backend::Check check)
    : channel_(channel),
      backend_(backend),
      allowance_(allowance),
      may_change_views_(may_change_views),
      check_(std::move(check)),
      transaction_(std::move(settings)) {}

Executor::~Executor() { backend_.EndTransaction(); }

std::shared_ptr<Statement> Executor::Prepare(const std::string& name, Command command,
                                             std::vector<Oid> parameter_types) {
  RequireUsable(command);
  if (name.empty()) CloseStatement(name);
  if (statements_.contains(name))
    throw SqlError(state::kDuplicatePreparedStatement,
                   fmt::format("prepared statement \"{}\" already exists", Excerpt(name)));
  if (command.kind != CommandKind::kPrepare)
    parameter_types.resize(std::max(parameter_types.size(), CountParameters(command.query)));
  Allowance::Reservation reservation =
      allowance_.Reserve(name.size() + SizeOf(command) + parameter_types.size() * sizeof(Oid));
  const auto statement =
      std::make_shared<Statement>(std::move(command), std::move(parameter_types), std::nullopt, std::move(reservation));
  // A statement without a name is run at once, and shows its errors then.
  if (!name.empty() && statement->command.kind == CommandKind::kQuery) RequireValid(*statement);
  return statements_[name] = statement;
}

// Throws if the query is malformed or names what does not exist. Other errors may depend on its parameters' values.
void Executor::RequireValid(Statement copy) try { Describe(copy); } catch (const SqlError& error) {
  for (const char* code :
       {state::kSyntaxError, state::kUndefinedTable, state::kUndefinedColumn, state::kQueryCanceled}) {
    if (error.code() == code) throw;
  }
}

std::shared_ptr<Portal> Executor::Bind(const std::string& name, Portal portal) {
  RequireUsable(portal.statement->command);
  if (name.empty()) ClosePortal(name);
  if (portals_.contains(name))
    throw SqlError(state::kDuplicateCursor, fmt::format("cursor \"{}\" already exists", Excerpt(name)));
  size_t bytes = kObjectBytes + name.size() + portal.format.codes.size() * sizeof(int16_t);
  for (const Parameter& parameter : portal.parameters) bytes += kItemBytes + parameter.value.size();
  portal.reservation = allowance_.Reserve(bytes);
  return portals_[name] = std::make_shared<Portal>(std::move(portal));
}

std::shared_ptr<Statement> Executor::StatementNamed(const std::string& name) const {
  if (const auto found = statements_.find(name); found != statements_.end()) return found->second;
  throw SqlError(state::kInvalidStatementName, fmt::format("prepared statement \"{}\" does not exist", Excerpt(name)));
}

std::shared_ptr<Portal> Executor::PortalNamed(const std::string& name) const {
  if (const auto found = portals_.find(name); found != portals_.end()) return found->second;
  throw SqlError(state::kInvalidCursorName, fmt::format("cursor \"{}\" does not exist", Excerpt(name)));
}

void Executor::RequireUsable(const Command& command) const {
  using enum CommandKind;
  if (transaction_.has_failed() && command.kind != kCommit && command.kind != kRollback &&
      command.kind != kRollbackTo && command.kind != kEmpty)
    throw SqlError(state::kInFailedTransaction,
                   "current transaction is aborted, commands ignored until end of transaction block");
}

void Executor::Warn(const char* code, const std::string& text) {
  if (!absl::EqualsIgnoreCase(transaction_.settings().Get("client_min_messages"), "error"))
    AppendReport(channel_.output(), "WARNING", {code, text});
}

Query Executor::QueryOf(const Statement& statement, std::vector<Parameter> parameters) const {
  Query query{.text = statement.command.query,
              .parameters = std::move(parameters),
              .settings = transaction_.settings().changed(),
              .transaction = transaction_.number(),
              .transaction_start_us = transaction_.is_open() ? transaction_.start_us() : 0};
  if (statement.columns) query.promised_columns = *statement.columns;
  return query;
}

// Passes on what a reply has besides rows.
void Executor::Note(const Reply& reply) {
  for (const std::string& notice : reply.notices) Warn("01000", notice);
  for (const auto& [name, value] : reply.changed_settings) transaction_.Set(name, value, /*is_local=*/false);
}

const std::vector<Column>& Executor::Describe(Statement& statement) {
  const Command& command = statement.command;
  RequireUsable(command);
  if (statement.columns && !std::ranges::contains(statement.parameter_types, 0)) return *statement.columns;
  Reply reply;
  if (command.kind == CommandKind::kShow) {
    reply = Show(command.name, {});
  } else if (command.kind == CommandKind::kFetch) {
    reply.columns = Describe(*PortalNamed(command.name)->statement);
  } else if (command.kind == CommandKind::kExecute) {
    reply = backend_.Describe(QueryOf(Instantiate(command), {}), check_);
  } else if (command.kind == CommandKind::kQuery || command.kind == CommandKind::kDeclare) {
    std::vector<Parameter> parameters;
    for (const Oid type : statement.parameter_types) parameters.push_back({.type = type});
    reply = backend_.Describe(QueryOf(statement, parameters), check_);
    statement.parameter_types = reply.parameter_types;
    if (command.kind == CommandKind::kDeclare) reply.columns.clear();
  }
  std::ranges::replace(statement.parameter_types, 0, kTextOid);
  return statement.columns.emplace(std::move(reply.columns));
}

std::vector<Column> Executor::Describe(Portal& portal) {
  const Command& command = portal.statement->command;
  RequireUsable(command);
  if (command.kind == CommandKind::kFetch) return Describe(*PortalNamed(command.name)->statement);
  if (!ReturnsRows(command)) return {};
  // A cursor waits for its first FETCH, which says in which format it is to be.
  if (portal.is_declared) return Describe(*portal.statement);
  // A client that is told the columns each time needs no promise that they stay.
  if (!portal.result) portal.statement->columns.reset();
  return portal.statement->columns.emplace(Start(portal).columns());
}

Result& Executor::Start(Portal& portal) {
  if (portal.result) return *portal.result;
  const Command& command = portal.statement->command;
  Reply first;
  if (command.kind == CommandKind::kShow) {
    first = Show(command.name, portal.format);
  } else {
    Query query = QueryOf(*portal.statement, portal.parameters);
    if (command.kind == CommandKind::kExecute) query.text = Instantiate(command).command.query;
    if (command.kind == CommandKind::kCopy) portal.format = command.format;
    query.format = portal.format;
    first = backend_.Open(query, check_);
  }
  Note(first);
  portal.result = std::make_unique<Result>(backend_, allowance_, portal.format, std::move(first));
  if (const size_t codes = portal.format.codes.size(); codes > 1 && codes != portal.result->columns().size())
    throw SqlError(state::kProtocolViolation, fmt::format("bind message has {} result formats but query has {} columns",
                                                          codes, portal.result->columns().size()));
  return *portal.result;
}

Reply Executor::Show(const std::string& name, const RowFormat& format) const {
  const Settings& settings = transaction_.settings();
  Reply reply{.columns = {{"name"}, {"setting"}, {"description"}}};
  if (!name.empty()) reply.columns = {{SettingName(name)}};
  RowWriter writer(format, reply.columns);
  const auto add = [&](const std::vector<std::string>& values) {
    writer.AppendRow(reply.rows, [&](size_t column, std::string& out) {
      out += values[column];
      return true;
    });
  };
  if (!name.empty()) {
    add({settings.Get(name)});
    return reply;
  }
  for (const Settings::Definition& one : Settings::Definitions())
    add({std::string(one.name), settings.Get(one.name), ""});
  return reply;
}

// The query that an EXECUTE stands for.
Statement Executor::Instantiate(const Command& execute) const {
  const std::shared_ptr<Statement> prepared = StatementNamed(execute.name);
  const std::vector<std::string>& types = prepared->command.arguments;
  if (execute.arguments.size() != prepared->parameter_types.size())
    throw SqlError(state::kSyntaxError,
                   fmt::format("wrong number of parameters for prepared statement \"{}\"", Excerpt(execute.name)));
  return {ParseQuery(ReplaceParameters(prepared->command.query, [&](size_t i) {
    return i < types.size() ? fmt::format("CAST({} AS {})", execute.arguments.at(i), types[i])
                            : fmt::format("({})", execute.arguments.at(i));
  }))};
}

int64_t Executor::SendRows(Result& result, int64_t rows_max, bool skips) {
  constexpr int64_t kBufferBytes = 64 * kKiB;
  return result.Take(rows_max, check_, [&](std::string_view rows) {
    if (!skips) channel_.output() += rows;
    if (std::ssize(channel_.output()) >= kBufferBytes) channel_.Flush([&] { backend_.Yield(); });
  });
}

void Executor::Execute(Portal& portal, int64_t rows_max) {
  const Command& command = portal.statement->command;
  RequireUsable(command);
  if (command.kind == CommandKind::kEmpty) {
    AppendEmptyMessage(channel_.output(), 'I');
    return;
  }
  if (!ReturnsRows(command)) {
    const std::string tag = Run(portal);
    MessageWriter(channel_.output(), 'C').String(tag);
    return;
  }
  const int64_t count = SendRows(Start(portal), rows_max);
  MessageWriter end(channel_.output(), count == rows_max ? 's' : 'C');
  if (count < rows_max) end.String(command.kind == CommandKind::kShow ? "SHOW" : fmt::format("SELECT {}", count));
}

// Runs a command that has no result of its own, and returns its tag.
std::string Executor::Run(Portal& portal) {
  using enum CommandKind;
  const Command& command = portal.statement->command;
  switch (command.kind) {
    case kCopy: {
      Result& result = Start(portal);
      RowWriter writer(command.format, result.columns());
      writer.AppendCopyStart(channel_.output());
      const int64_t count = SendRows(result, Command::kAllRows);
      writer.AppendCopyEnd(channel_.output(), /*had_rows=*/count > 0);
      return fmt::format("COPY {}", count);
    }
    case kFetch:
    case kMove: return fmt::format("{} {}", command.tag, FetchFromCursor(portal));
    case kCommit:
    case kRollback: return EndTransaction(command);
    case kViewChange: ChangeView(portal); break;
    case kBegin:
      if (transaction_.is_open()) Warn(state::kActiveTransaction, "there is already a transaction in progress");
      if (!transaction_.is_open()) transaction_.Begin();
      for (const auto& [name, value] : command.assignments) transaction_.Set(name, value, /*is_local=*/true);
      break;
    case kSavepoint: transaction_.AddSavepoint(command.name); break;
    case kRelease: transaction_.Release(command.name); break;
    case kRollbackTo: transaction_.RollBackTo(command.name); break;
    case kSet: Assign(command); break;
    case kResetAll: transaction_.ResetAll(); break;
    case kDiscardAll:
      if (transaction_.is_open())
        throw SqlError(state::kActiveTransaction, "DISCARD ALL cannot run inside a transaction block");
      transaction_.ResetAll();
      statements_.clear();
      portals_.clear();
      break;
    case kPrepare: {
      Command query = ParseQuery(command.query);
      query.arguments = command.arguments;
      Prepare(command.name, std::move(query), std::vector<Oid>(command.arguments.size()));
      break;
    }
    case kDeallocate:
      if (!command.name.empty()) StatementNamed(command.name);
      std::erase_if(statements_, [&](const auto& one) { return command.name.empty() || one.first == command.name; });
      break;
    case kDeclare: Declare(portal); break;
    case kClose:
      if (!command.name.empty()) PortalNamed(command.name);
      std::erase_if(portals_, [&](const auto& one) { return command.name.empty() || one.first == command.name; });
      break;
    default: break;
  }
  return command.tag;
}

void Executor::Assign(const Command& command) {
  for (const auto& [name, value] : command.assignments) {
    // Only the backend knows the zones.
    if (value && SettingName(name) == kTimeZone) backend_.Describe({"SELECT 1", {}, {{kTimeZone, *value}}}, check_);
    transaction_.Set(name, value, command.is_local);
  }
}

void Executor::ChangeView(Portal& portal) {
  const std::string& tag = portal.statement->command.tag;
  if (!may_change_views_)
    throw SqlError(state::kInsufficientPrivilege,
                   fmt::format("permission denied for {}: this token may only read", tag));
  if (transaction_.settings().IsOn("transaction_read_only"))
    throw SqlError(state::kReadOnlyTransaction, fmt::format("cannot execute {} in a read-only transaction", tag));
  Query query = QueryOf(*portal.statement, portal.parameters);
  query.may_change_views = true;
  Note(backend_.Open(query, check_));
  has_changed_views_ = transaction_.is_open();
}

std::string Executor::EndTransaction(const Command& command) {
  const bool commits = command.kind == CommandKind::kCommit && !transaction_.has_failed();
  if (!transaction_.is_open()) Warn(state::kNoActiveTransaction, "there is no transaction in progress");
  if (std::exchange(has_changed_views_, false) && !commits)
    Warn("01000", "the views that the transaction has created or dropped stay that way: a rollback does not undo it");
  transaction_.End(commits);
  EndRound();
  backend_.EndTransaction();
  if (command.continues) transaction_.Begin();
  return commits ? "COMMIT" : "ROLLBACK";
}

void Executor::EndRound() {
  if (!transaction_.is_open())
    std::erase_if(portals_, [](const auto& one) { return !one.second->outlives_transaction; });
}

void Executor::Declare(const Portal& portal) {
  const Command& command = portal.statement->command;
  if (!transaction_.is_open() && !command.continues)
    throw SqlError(state::kNoActiveTransaction, "DECLARE CURSOR can only be used in transaction blocks");
  const auto statement = std::make_shared<Statement>(ParseQuery(command.query), portal.statement->parameter_types);
  statement->reservation = allowance_.Reserve(SizeOf(statement->command));
  Describe(*statement);
  const std::shared_ptr<Portal> cursor =
      Bind(command.name, {statement, portal.parameters, command.format, command.continues, /*is_declared=*/true});
  // Its first FETCH may come when this moment is gone.
  if (command.continues) Start(*cursor);
}

int64_t Executor::FetchFromCursor(const Portal& fetch) {
  const Command& command = fetch.statement->command;
  const std::shared_ptr<Portal> cursor = PortalNamed(command.name);
  if (cursor->statement->command.kind != CommandKind::kQuery)
    throw SqlError(state::kInvalidCursorName, fmt::format("portal \"{}\" is not a cursor", Excerpt(command.name)));
  const bool skips = command.kind == CommandKind::kMove;
  if (!cursor->result && !skips) cursor->format = fetch.format;
  Result& result = Start(*cursor);
  for (size_t i = 0; !skips && i < result.columns().size(); ++i) {
    if (result.format().IsBinary(i) != fetch.format.IsBinary(i))
      throw SqlError(state::kFeatureNotSupported, "a cursor cannot change between text and binary once it has started");
  }
  return SendRows(result, command.row_count, skips);
}

}  // namespace meltrun::pgwire
