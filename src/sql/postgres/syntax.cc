#include "sql/postgres/syntax.h"

#include <array>

#include "pgwire/lexer.h"

namespace meltrun::sql::postgres {
namespace {

using pgwire::Lexer;
using pgwire::Token;

bool IsAnyOf(const Token& token, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return token.Is(word); });
}

std::string Respelled(const Token& token) {
  switch (token.kind) {
    case Token::Kind::kWord: return token.Value();  // PostgreSQL folds names to lower case.
    case Token::Kind::kString: return pgwire::QuotedString(token.Value());
    default: return std::string(RespelledOperator(token.text));
  }
}

// What is in pg_catalog needs no namespace.
bool TakeSystemPrefix(Lexer& sql) { return sql.Take("pg_catalog .") || sql.Take("\"pg_catalog\" ."); }

// Consumes one token, or a few that go together, and returns what stands for them.
std::string TakeRespelled(Lexer& sql, const Token& previous) {
  if (sql.Take("operator (")) {
    TakeSystemPrefix(sql);
    const Token sign = sql.Next();
    sql.Expect(")");
    return " " + Respelled(sign) + " ";
  }
  if (sql.Take("collate")) {
    TakeSystemPrefix(sql);
    // These order by bytes, as DuckDB does by itself.
    if (!IsAnyOf(sql.Peek(), {"default", "\"default\"", "\"C\"", "\"POSIX\"", "ucs_basic"})) return "collate ";
    sql.Next();
    return "";
  }
  if (TakeSystemPrefix(sql)) return TakeRespelled(sql, previous);
  const Token token = sql.Next();
  if (sql.Peek().Is("(") || previous.Is(".")) return Respelled(token);
  if (token.Is("float") && (previous.Is("::") || (previous.Is("as") && sql.Peek().Is(")")))) return "float8";
  // DuckDB's own oid is a bigint.
  if (token.Is("oid") && (previous.Is("::") || (previous.Is("as") && sql.Peek().Is("[")))) return "uinteger";
  if (token.Is("at") && !sql.Peek().Is("time")) return "\"at\"";  // Only DuckDB reserves the word.
  const bool is_call = !previous.Is("as") && IsAnyOf(token, {"current_catalog", "current_role", "current_schema",
                                                             "current_user", "session_user"});
  return Respelled(token) + (is_call ? "()" : "");
}

}  // namespace

std::string ToDuckDbSyntax(std::string_view sql) {
  std::string text;
  Token previous;
  for (Lexer lexer(sql); !lexer.Peek().is_end();) {
    const Token first = lexer.Peek();
    // Two strings with a line break between them are one.
    if (first.text.begin() > sql.begin() && first.text.begin() != previous.text.end())
      text += previous.kind == Token::Kind::kString && first.kind == Token::Kind::kString ? '\n' : ' ';
    text += TakeRespelled(lexer, previous);
    previous = first;
  }
  return text;
}

}  // namespace meltrun::sql::postgres
