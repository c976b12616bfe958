#include "pgwire/command.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include "base/text.h"
#include "base/units.h"
#include "pgwire/copy_command.h"
#include "pgwire/lexer.h"
#include "pgwire/settings.h"
#include "pgwire/sql_error.h"

namespace meltrun::pgwire {
namespace {

using Kind = Command::Kind;

// The protocol counts parameters in 16 bits.
constexpr size_t kParametersMax = 65'535;

std::string TakeName(Lexer& sql) {
  if (!sql.Peek().is_name() || sql.Peek().Is("\"\"")) sql.FailAtNext();
  return sql.Next().Value();
}

// Takes the first of `choices` that comes next, and returns it. Returns "" if none does.
std::string_view TakeOneOf(Lexer& sql, std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find_if(choices, [&](std::string_view words) { return sql.Take(words); });
  return found == choices.end() ? "" : *found;
}

std::string TakeSettingName(Lexer& sql) {
  if (sql.Take("time zone")) return "timezone";
  if (sql.Take("transaction isolation level")) return "transaction_isolation";
  if (sql.Take("session authorization")) return "session_authorization";
  std::string name = TakeName(sql);
  while (sql.Take(".")) name += "." + TakeName(sql);
  return name;
}

// Words, strings and numbers, separated by commas. `are_names` keeps their letter case and commas by quoting them.
std::string TakeSettingValue(Lexer& sql, bool are_names) {
  std::string value;
  do {
    if (!value.empty()) value += ", ";
    if (sql.Take("-")) value += '-';
    sql.Take("+");
    if (!sql.Peek().is_name() && sql.Peek().kind != Token::Kind::kString && sql.Peek().kind != Token::Kind::kNumber)
      sql.FailAtNext();
    const std::string item = sql.Next().Value();
    const bool is_plain = !item.empty() && std::ranges::all_of(item, [](char c) {
      return absl::ascii_islower(c) || absl::ascii_isdigit(c) || c == '_';
    });
    value += are_names && !is_plain ? QuotedName(item) : item;
  } while (sql.Take(","));
  return value;
}

// What may follow BEGIN. Every isolation level gives one moment, so that is not kept.
Command WithTransactionModes(Lexer& sql, Command command, const std::string& read_only_setting) {
  while (!sql.Peek().is_end()) {
    if (const std::string_view access = TakeOneOf(sql, {"read only", "read write"}); !access.empty()) {
      command.assignments = {{read_only_setting, access == "read only" ? "on" : "off"}};
    } else if (TakeOneOf(sql, {",", "deferrable", "not deferrable", "isolation level serializable",
                               "isolation level repeatable read", "isolation level read committed",
                               "isolation level read uncommitted"})
                   .empty()) {
      sql.FailAtNext();
    }
  }
  return command;
}

Command ParseSet(Lexer& sql) {
  Command set{.kind = Kind::kSet, .tag = "SET"};
  if (sql.Take("session characteristics as transaction"))
    return WithTransactionModes(sql, set, "default_transaction_read_only");
  set.is_local = TakeOneOf(sql, {"local", "session"}) == "local";
  if (sql.Take("transaction")) {
    set.is_local = true;
    return WithTransactionModes(sql, set, "transaction_read_only");
  }
  const std::string name = sql.Take("schema")  ? kSearchPath
                           : sql.Take("names") ? "client_encoding"
                                               : TakeSettingName(sql);
  TakeOneOf(sql, {"to", "="});
  set.assignments = {{name, std::nullopt}};
  if (TakeOneOf(sql, {"default", "local"}).empty())
    set.assignments[0].second = TakeSettingValue(sql, /*are_names=*/name == kSearchPath);
  return set;
}

// What follows COMMIT, ROLLBACK or one of their synonyms.
Command ParseTransactionEnd(Lexer& sql, Kind kind) {
  Command end{.kind = kind, .tag = kind == Kind::kCommit ? "COMMIT" : "ROLLBACK"};
  TakeOneOf(sql, {"work", "transaction"});
  if (kind == Kind::kRollback && !TakeOneOf(sql, {"to savepoint", "to"}).empty())
    return {Kind::kRollbackTo, end.tag, TakeName(sql)};
  end.continues = TakeOneOf(sql, {"and chain", "and no chain"}) == "and chain";
  return end;
}

std::vector<std::string> TakeArguments(Lexer& sql) {
  std::vector<std::string> arguments;
  if (!sql.Take("(")) return arguments;
  do {
    if (arguments.size() == kParametersMax) sql.FailAtNext();
    arguments.emplace_back(sql.TakeUntil(",)"));
  } while (sql.Take(","));
  sql.Expect(")");
  return arguments;
}

Command ParsePrepare(Lexer& sql) {
  Command prepare{Kind::kPrepare, "PREPARE", TakeName(sql)};
  prepare.arguments = TakeArguments(sql);
  sql.Expect("as");
  prepare.query = sql.TakeUntil("");
  return prepare;
}

Command ParseDeclare(Lexer& sql) {
  Command declare{Kind::kDeclare, "DECLARE CURSOR", TakeName(sql)};
  while (!sql.Take("cursor")) {
    const std::string_view option = TakeOneOf(sql, {"binary", "asensitive", "insensitive", "no scroll", "scroll"});
    if (option.empty()) sql.FailAtNext();
    if (option == "binary") declare.format.codes = {1};
  }
  declare.continues = TakeOneOf(sql, {"with hold", "without hold"}) == "with hold";
  sql.Expect("for");
  declare.query = sql.TakeUntil("");
  return declare;
}

Command ParseFetch(Lexer& sql, Command fetch) {
  if (!TakeOneOf(sql, {"prior", "first", "last", "absolute", "relative", "backward", "forward -", "-"}).empty())
    throw SqlError(state::kFeatureNotSupported, "a cursor can only go forward", "Use FETCH FORWARD.");
  TakeOneOf(sql, {"next", "forward"});
  if (!sql.Take("all")) fetch.row_count = 1;
  if (sql.Peek().kind == Token::Kind::kNumber) {
    if (!absl::SimpleAtoi(sql.Peek().text, &fetch.row_count)) sql.FailAtNext();
    sql.Next();
  }
  TakeOneOf(sql, {"from", "in"});
  fetch.name = TakeName(sql);
  return fetch;
}

// Returns nothing for a statement that is not about the session.
std::optional<Command> ParseSessionCommand(Lexer& sql) {
  if (!TakeOneOf(sql, {"begin work", "begin transaction", "begin"}).empty())
    return WithTransactionModes(sql, {Kind::kBegin, "BEGIN"}, "transaction_read_only");
  if (sql.Take("start transaction"))
    return WithTransactionModes(sql, {Kind::kBegin, "START TRANSACTION"}, "transaction_read_only");
  if (!TakeOneOf(sql, {"commit", "end"}).empty()) return ParseTransactionEnd(sql, Kind::kCommit);
  if (!TakeOneOf(sql, {"rollback", "abort"}).empty()) return ParseTransactionEnd(sql, Kind::kRollback);
  if (sql.Take("savepoint")) return Command{Kind::kSavepoint, "SAVEPOINT", TakeName(sql)};
  if (!TakeOneOf(sql, {"release savepoint", "release"}).empty())
    return Command{Kind::kRelease, "RELEASE", TakeName(sql)};
  if (sql.Take("set session authorization default")) return Command{Kind::kIgnored, "SET"};
  if (sql.Take("set")) return ParseSet(sql);
  if (sql.Take("reset all")) return Command{Kind::kResetAll, "RESET"};
  if (sql.Take("reset"))
    return Command{.kind = Kind::kSet, .tag = "RESET", .assignments = {{TakeSettingName(sql), std::nullopt}}};
  if (sql.Take("show")) return Command{Kind::kShow, "SHOW", sql.Take("all") ? "" : TakeSettingName(sql)};
  if (sql.Take("discard all")) return Command{Kind::kDiscardAll, "DISCARD ALL"};
  if (sql.Take("prepare")) return ParsePrepare(sql);
  if (sql.Take("execute"))
    return Command{.kind = Kind::kExecute, .name = TakeName(sql), .arguments = TakeArguments(sql)};
  if (!TakeOneOf(sql, {"deallocate prepare", "deallocate"}).empty())
    return sql.Take("all") ? Command{Kind::kDeallocate, "DEALLOCATE ALL"}
                           : Command{Kind::kDeallocate, "DEALLOCATE", TakeName(sql)};
  if (sql.Take("declare")) return ParseDeclare(sql);
  if (sql.Take("fetch")) return ParseFetch(sql, {Kind::kFetch, "FETCH"});
  if (sql.Take("move")) return ParseFetch(sql, {Kind::kMove, "MOVE"});
  if (sql.Take("close all")) return Command{Kind::kClose, "CLOSE CURSOR ALL"};
  if (sql.Take("close")) return Command{Kind::kClose, "CLOSE CURSOR", TakeName(sql)};
  if (sql.Take("copy")) return ParseCopy(sql);
  if (const std::string_view verb = TakeOneOf(sql, {"unlisten", "discard"}); !verb.empty()) {
    sql.Next();
    return Command{Kind::kIgnored, absl::AsciiStrToUpper(verb)};
  }
  return std::nullopt;
}

size_t ParameterNumber(const Token& token) {
  size_t number = 0;
  if (!absl::SimpleAtoi(token.text.substr(1), &number) || number == 0 || number > kParametersMax)
    throw SqlError(state::kUndefinedParameter, "there is no parameter " + Excerpt(token.text));
  return number;
}

}  // namespace

Command Command::Parse(std::string_view statement) {
  Lexer sql(statement);
  if (sql.Peek().is_end()) return {};
  if (std::optional<Command> command = ParseSessionCommand(sql)) {
    if (!sql.Peek().is_end()) sql.FailAtNext();
    return *std::move(command);
  }
  Command command{.kind = Kind::kQuery, .tag = "SELECT", .query = std::string(statement)};
  sql = Lexer(statement);
  const std::string_view view = TakeOneOf(sql, {"create view", "create or replace view", "drop view"});
  if (!view.empty()) {
    command.kind = Kind::kViewChange;
    command.tag = view.starts_with("drop") ? "DROP VIEW" : "CREATE VIEW";
    return command;
  }
  // The backend refuses every other write too, but might call PostgreSQL's syntax for one an error.
  const std::string_view write =
      TakeOneOf(sql, {"insert", "update", "delete", "merge", "truncate", "create", "drop", "alter", "grant", "revoke",
                      "comment", "vacuum", "analyze", "lock", "call", "do", "refresh", "listen", "notify"});
  if (!write.empty()) {
    throw SqlError(state::kReadOnlyTransaction,
                   fmt::format("cannot execute {} on a read-only server", absl::AsciiStrToUpper(write)),
                   "This port runs queries, CREATE VIEW and DROP VIEW. Rows come in through pipelines.");
  }
  return command;
}

size_t CountParameters(std::string_view query) {
  size_t count = 0;
  for (Lexer sql(query); !sql.Peek().is_end(); sql.Next()) {
    if (sql.Peek().kind == Token::Kind::kParameter) count = std::max(count, ParameterNumber(sql.Peek()));
  }
  return count;
}

std::string ReplaceParameters(std::string_view query, const std::function<std::string(size_t)>& replace) {
  constexpr int64_t kBytesMax = 16 * kMiB;
  std::string replaced;
  const char* copied = query.begin();
  for (Lexer sql(query); !sql.Peek().is_end(); sql.Next()) {
    const Token& token = sql.Peek();
    if (token.kind != Token::Kind::kParameter) continue;
    replaced.append(std::exchange(copied, token.text.end()), token.text.begin());
    replaced += replace(ParameterNumber(token) - 1);
    if (std::ssize(replaced) > kBytesMax)
      throw SqlError(state::kProgramLimitExceeded, "with its parameters, the query has over " + FormatBytes(kBytesMax));
  }
  return replaced.append(copied, query.end());
}

}  // namespace meltrun::pgwire
