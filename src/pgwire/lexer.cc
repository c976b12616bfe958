#include "pgwire/lexer.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <simdjson.h>

#include <array>
#include <charconv>

#include "base/text.h"
#include "pgwire/sql_error.h"

namespace meltrun::pgwire {
namespace {

constexpr std::string_view kOperatorSigns = "+-*/<>=~!@#%^&|`?";

bool IsDigit(char c) { return absl::ascii_isdigit(c); }
bool IsWordPart(char c) { return absl::ascii_isalnum(c) || c == '_' || !absl::ascii_isascii(c); }

// The first place from `start` on where the character fails `test`.
size_t EndOfRun(std::string_view text, size_t start, auto test) {
  while (start < text.size() && test(text[start])) ++start;
  return start;
}

[[noreturn]] void FailUnterminated(std::string_view what, std::string_view text) {
  throw SqlError(state::kSyntaxError, fmt::format("unterminated {} at or near \"{}\"", what, Excerpt(text)));
}

// The length of `text` up to the quote that closes the one at `start`.
size_t QuotedLength(std::string_view text, size_t start, bool has_escapes) {
  const char quote = text[start];
  for (size_t i = start + 1; i < text.size(); ++i) {
    const bool is_doubled = text[i] == quote && i + 1 < text.size() && text[i + 1] == quote;
    if (is_doubled || (has_escapes && text[i] == '\\')) {
      ++i;
    } else if (text[i] == quote) {
      return i + 1;
    }
  }
  FailUnterminated(quote == '"' ? "quoted identifier" : "quoted string", text);
}

size_t NumberLength(std::string_view text) {
  size_t end = EndOfRun(text, 0, [](char c) { return IsWordPart(c) || c == '.'; });
  const bool has_signed_exponent = absl::ascii_tolower(text[end - 1]) == 'e' && end + 1 < text.size() &&
                                   (text[end] == '-' || text[end] == '+') && IsDigit(text[end + 1]);
  return has_signed_exponent ? EndOfRun(text, end + 1, IsDigit) : end;
}

size_t OperatorLength(std::string_view text) {
  constexpr size_t kLengthMax = 63;
  text = text.substr(0, kLengthMax);
  text = text.substr(0, std::min({text.find_first_not_of(kOperatorSigns), text.find("--"), text.find("/*")}));
  // "<-" is two operators, and "@-" is one.
  if (text.find_first_of("~!@#%^&|`?") != std::string_view::npos) return text.size();
  return std::max<size_t>(1, text.find_last_not_of("+-") + 1);
}

Token FirstTokenOf(std::string_view text) {
  using enum Token::Kind;
  if (text.empty()) return {kEnd, text};
  const char first = text[0];
  const char second = text.size() > 1 ? text[1] : '\0';
  const auto token = [&](Token::Kind kind, size_t length) { return Token{kind, text.substr(0, length)}; };
  if (first == '\'') return token(kString, QuotedLength(text, 0, /*has_escapes=*/false));
  if (first == '"') return token(kQuotedName, QuotedLength(text, 0, /*has_escapes=*/false));
  if (absl::ascii_tolower(first) == 'e' && second == '\'')
    return token(kString, QuotedLength(text, 1, /*has_escapes=*/true));
  if (IsDigit(first) || (first == '.' && IsDigit(second))) return token(kNumber, NumberLength(text));
  if (IsWordPart(first)) return token(kWord, EndOfRun(text, 0, [](char c) { return IsWordPart(c) || c == '$'; }));
  if (first == '$' && IsDigit(second)) return token(kParameter, EndOfRun(text, 1, IsDigit));
  constexpr size_t kTagLengthMax = 64;
  if (const size_t end = first == '$' ? EndOfRun(text.substr(0, kTagLengthMax), 1, IsWordPart) : text.size();
      text.substr(end).starts_with('$')) {
    const std::string_view tag = text.substr(0, end + 1);
    const size_t closing = text.find(tag, tag.size());
    if (closing == std::string_view::npos) FailUnterminated("dollar-quoted string", text);
    return token(kString, closing + tag.size());
  }
  if (kOperatorSigns.contains(first)) return token(kOperator, OperatorLength(text));
  return token(kPunctuation, text.starts_with("::") ? 2 : 1);
}

// Consumes up to `digits_max` digits from the front of `text`.
uint32_t TakeCode(std::string_view& text, size_t digits_max, int base) {
  uint32_t code = 0;
  const std::string_view digits = text.substr(0, digits_max);
  text.remove_prefix(std::from_chars(digits.begin(), digits.end(), code, base).ptr - digits.begin());
  return code;
}

void AppendCodePoint(std::string& out, uint32_t code) {
  // JSON writes a code point as UTF-16 does.
  constexpr uint32_t kPlane = 0x10000;
  const std::string json =
      code < kPlane ? fmt::format(R"("\u{:04x}")", code)
                    : fmt::format(R"("\u{:04x}\u{:04x}")", 0xd800 + ((code - kPlane) >> 10U), 0xdc00 + (code & 0x3ffU));
  simdjson::dom::parser parser;
  std::string_view utf8;
  if (parser.parse(json).get(utf8) != simdjson::SUCCESS)
    throw SqlError(state::kSyntaxError, "invalid Unicode escape value");
  out += utf8;
}

// The value of E'`text`'.
std::string Unescaped(std::string_view text) {
  constexpr std::string_view kLetters = "bfnrt";
  constexpr std::string_view kControls = "\b\f\n\r\t";
  std::string out;
  while (!text.empty()) {
    const char first = text[0];
    text.remove_prefix(1);
    if (first != '\\' && first != '\'') {
      out += first;
    } else if (text[0] >= '0' && text[0] <= '7') {
      out += static_cast<char>(TakeCode(text, 3, 8));
    } else {
      const char letter = text[0];
      text.remove_prefix(1);
      if (letter == 'x' && !text.empty() && absl::ascii_isxdigit(text[0])) {
        out += static_cast<char>(TakeCode(text, 2, 16));
      } else if (letter == 'u' || letter == 'U') {
        AppendCodePoint(out, TakeCode(text, letter == 'u' ? 4 : 8, 16));
      } else {
        out += kLetters.contains(letter) ? kControls[kLetters.find(letter)] : letter;
      }
    }
  }
  if (out.contains('\0') || !simdjson::validate_utf8(out))
    throw SqlError(state::kCharacterNotInRepertoire, "invalid byte sequence for encoding \"UTF8\"");
  return out;
}

}  // namespace

bool Token::Is(std::string_view word) const { return absl::EqualsIgnoreCase(text, word); }

std::string Token::Value() const {
  if (kind != Kind::kQuotedName && kind != Kind::kString) return absl::AsciiStrToLower(text);
  const auto inside = [&](size_t opening, size_t closing) {
    return text.substr(opening, text.size() - opening - closing);
  };
  switch (text[0]) {
    case '"': return absl::StrReplaceAll(inside(1, 1), {{"\"\"", "\""}});
    case '\'': return absl::StrReplaceAll(inside(1, 1), {{"''", "'"}});
    case '$': return std::string(inside(text.find('$', 1) + 1, text.find('$', 1) + 1));
    default: return Unescaped(inside(2, 1));
  }
}

void Lexer::SkipBlanks() {
  for (;;) {
    unread_ = absl::StripLeadingAsciiWhitespace(unread_);
    if (unread_.starts_with("--")) {
      unread_.remove_prefix(std::min(unread_.size(), unread_.find_first_of("\r\n")));
      continue;
    }
    if (!unread_.starts_with("/*")) return;
    const std::string_view comment = unread_;
    int64_t depth = 0;
    do {
      if (unread_.empty()) FailUnterminated("/* comment", comment);
      const int change = unread_.starts_with("/*") ? 1 : unread_.starts_with("*/") ? -1 : 0;
      depth += change;
      unread_.remove_prefix(change == 0 ? 1 : 2);
    } while (depth > 0);
  }
}

Token Lexer::Next() {
  SkipBlanks();
  const Token taken = std::exchange(next_, FirstTokenOf(unread_));
  unread_.remove_prefix(next_.text.size());
  return taken;
}

bool Lexer::Take(std::string_view words) {
  Lexer ahead = *this;
  for (const std::string_view word : absl::StrSplit(words, ' ')) {
    if (!ahead.Peek().Is(word)) return false;
    ahead.Next();
  }
  *this = ahead;
  return true;
}

std::string_view Lexer::TakeUntil(std::string_view signs) {
  const char* start = next_.text.begin();
  const char* end = start;
  for (int64_t depth = 0; !next_.is_end(); end = Next().text.end()) {
    if (next_.kind != Token::Kind::kPunctuation) continue;
    if (depth <= 0 && signs.contains(next_.text)) break;
    if (next_.Is("(") || next_.Is("[")) ++depth;
    if (next_.Is(")") || next_.Is("]")) --depth;
  }
  return {start, end};
}

void Lexer::Expect(std::string_view words) {
  if (!Take(words)) FailAtNext();
}

void Lexer::FailAtNext() const {
  throw SqlError(state::kSyntaxError, next_.is_end()
                                          ? "syntax error at end of input"
                                          : fmt::format("syntax error at or near \"{}\"", Excerpt(next_.text)));
}

std::string QuotedName(std::string_view name) { return '"' + absl::StrReplaceAll(name, {{"\"", "\"\""}}) + '"'; }
std::string QuotedString(std::string_view text) { return '\'' + absl::StrReplaceAll(text, {{"'", "''"}}) + '\''; }

}  // namespace meltrun::pgwire
