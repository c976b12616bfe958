#pragma once

#include <string>
#include <string_view>

namespace meltrun::pgwire {

// A word, a literal or a sign of SQL.
struct Token {
  enum class Kind { kEnd, kWord, kQuotedName, kString, kNumber, kParameter, kOperator, kPunctuation };

  Kind kind = Kind::kEnd;
  std::string_view text;  // A part of the lexer's input.

  // Whether this is that keyword, in any letter case, or that sign.
  bool Is(std::string_view word) const;
  bool is_name() const { return kind == Kind::kWord || kind == Kind::kQuotedName; }
  bool is_end() const { return kind == Kind::kEnd; }
  // A word in lower case, or a quoted name or a string without its quotes and escapes.
  std::string Value() const;
};

// Cuts SQL into tokens by PostgreSQL's rules, and skips comments. Throws an SqlError at a quote or a comment that is
// never closed.
class Lexer {
 public:
  explicit Lexer(std::string_view sql) : unread_(sql) { Next(); }

  const Token& Peek() const { return next_; }
  Token Next();
  // Skips the next tokens if they are `words`, which are separated by spaces, and returns whether they were.
  bool Take(std::string_view words);
  // Skips the tokens up to the first of these signs that is outside any brackets, and returns the text of those.
  std::string_view TakeUntil(std::string_view signs);
  // Throws a syntax error unless Take succeeds.
  void Expect(std::string_view words);
  [[noreturn]] void FailAtNext() const;

 private:
  void SkipBlanks();

  std::string_view unread_;  // What follows `next_`.
  Token next_;
};

std::string QuotedName(std::string_view name);
std::string QuotedString(std::string_view text);

}  // namespace meltrun::pgwire
