#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <array>

#include "base/decimal.h"
#include "base/error.h"
#include "base/text.h"
#include "iceberg/predicate.h"

namespace meltrun::iceberg {
namespace {

using Op = Predicate::Op;

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || static_cast<unsigned char>(c) >= 0x80; }

// Recursive descent. Each Take consumes what it reads, and any space after it.
// The greatest value of a decimal type that is below a number with more digits after the point than the type has.
std::optional<Literal> RoundedDown(const Type& type, const std::string& text) {
  std::optional<Decimal> number = Decimal::Parse(text);
  if (!number) return std::nullopt;
  for (; number->scale > type.scale; --number->scale)
    number->unscaled = number->unscaled / 10 - (number->unscaled % 10 < 0 ? 1 : 0);
  return FromText(type, number->ToString());
}

class Parser {
 public:
  Parser(std::string_view text, FindColumn find) : rest_(absl::StripAsciiWhitespace(text)), find_(std::move(find)) {}

  Predicate TakeAll() {
    Predicate predicate = TakeAny();
    if (!rest_.empty()) Fail("AND, OR or the end");
    return predicate;
  }

 private:
  [[noreturn]] void Fail(std::string_view expected) const {
    throw Error::Usage(
        fmt::format("expected {} at {}", expected, rest_.empty() ? "the end" : '"' + Excerpt(rest_) + '"'),
        "Compare columns with constants, like: status = 'paid' AND (qty > 2 OR note IS NULL). IN, BETWEEN, NOT and "
        "LIKE 'prefix%' work too. For anything more, use meltrun sql.");
  }

  std::string_view Advance(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_ = absl::StripLeadingAsciiWhitespace(rest_.substr(count));
    return taken;
  }

  bool Take(std::string_view token) {
    const bool runs_on =
        IsWordCharacter(token[0]) && rest_.size() > token.size() && IsWordCharacter(rest_[token.size()]);
    if (runs_on || !absl::StartsWithIgnoreCase(rest_, token)) return false;
    Advance(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Take(token)) Fail(token);
  }

  std::string_view TakeWhile(auto belongs, std::string_view expected) {
    const size_t length = std::ranges::find_if_not(rest_, belongs) - rest_.begin();
    if (length == 0) Fail(expected);
    return Advance(length);
  }

  // A doubled quote stands for itself.
  std::string TakeQuoted() {
    std::string text;
    for (size_t i = 1; i < rest_.size(); ++i) {
      const bool is_quote = rest_[i] == rest_[0];
      if (is_quote && !rest_.substr(i + 1).starts_with(rest_[0])) {
        Advance(i + 1);
        return text;
      }
      text += rest_[i];
      if (is_quote) ++i;
    }
    Fail("a closing quote");
  }

  FieldPath TakeColumn() {
    std::string name;
    while (true) {
      name += rest_.starts_with('"') || rest_.starts_with('`') ? TakeQuoted() : TakeWhile(IsWordCharacter, "a column");
      if (!Take(".")) return find_(name);
      name += '.';
    }
  }

  // Takes a constant, and returns the comparison of `column` with it.
  Predicate TakeConstant(const FieldPath& column, Op op) {
    if (Take("NULL")) throw Error::Usage("nothing compares with NULL", "Write IS NULL or IS NOT NULL.");
    std::ranges::any_of(std::array{"DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ"}, [&](auto word) { return Take(word); });
    const Type& type = column.field->type;
    if (type.id == TypeId::kVariant)
      throw Error::Usage(fmt::format("{} is a variant, and must be cast to be compared", column.name));
    const bool quoted = rest_.starts_with('\'');
    const auto in_number = [](char c) { return IsWordCharacter(c) || c == '.' || c == '-' || c == '+'; };
    std::string text = quoted ? TakeQuoted() : absl::AsciiStrToLower(TakeWhile(in_number, "a constant"));
    const int id = column.field->id;
    if (type.id == TypeId::kUnknown) return {op, id, {text}};
    if (auto value = quoted || type.id != TypeId::kString ? FromText(type, text) : std::nullopt)
      return {op, id, {*std::move(value)}};
    if (const std::optional<Literal> below = type.id == TypeId::kDecimal ? RoundedDown(type, text) : std::nullopt) {
      // The constant lies between two values that the column can hold, so it equals neither.
      Predicate greater{Op::kGreater, id, {*below}};
      if (op == Op::kGreater || op == Op::kGreaterOrEqual) return greater;
      if (op == Op::kLess || op == Op::kLessOrEqual) return greater.Negated();
      return Predicate::Join(op == Op::kIn ? Op::kAnd : Op::kOr, {greater, greater.Negated()});
    }
    throw Error::Usage(
        fmt::format("{} is not a value of column {}, which is of type {}", text, column.name, ToString(type)),
        "Put strings, dates and times in single quotes, like 'paid' or '2024-03-01'.");
  }

  Predicate TakeJoined(Op op, std::string_view word, Predicate (Parser::*take_operand)()) {
    std::vector<Predicate> operands = {(this->*take_operand)()};
    while (Take(word)) operands.push_back((this->*take_operand)());
    return Predicate::Join(op, std::move(operands));
  }
  Predicate TakeAny() { return TakeJoined(Op::kOr, "OR", &Parser::TakeEvery); }
  Predicate TakeEvery() { return TakeJoined(Op::kAnd, "AND", &Parser::TakeNested); }

  Predicate TakeNested() {
    constexpr int kDepthMax = 200;
    if (++depth_ > kDepthMax) Fail("fewer nested brackets");
    Predicate predicate = TakeTerm();
    --depth_;
    return predicate;
  }

  Predicate TakeTerm() {
    if (Take("NOT")) return TakeNested().Negated();
    if (Take("TRUE")) return {Op::kTrue};
    if (Take("FALSE")) return {Op::kFalse};
    if (Take("(")) {
      Predicate inner = TakeAny();
      Expect(")");
      return inner;
    }
    const FieldPath column = TakeColumn();
    if (Take("IS")) {
      const Op op = Take("NOT") ? Op::kNotNull : Op::kIsNull;
      Expect("NULL");
      return {op, column.field->id};
    }
    return Take("NOT") ? TakeComparison(column).Negated() : TakeComparison(column);
  }

  Predicate TakeComparison(const FieldPath& column) {
    const auto compare = [&](Op op) { return TakeConstant(column, op); };
    const auto may_be = [&](TypeId id) {
      return column.field->type.id == id || column.field->type.id == TypeId::kUnknown;
    };
    constexpr auto kSymbols = std::to_array<std::pair<std::string_view, Op>>({{"<=", Op::kLessOrEqual},
                                                                              {">=", Op::kGreaterOrEqual},
                                                                              {"<>", Op::kNotIn},
                                                                              {"!=", Op::kNotIn},
                                                                              {"==", Op::kIn},
                                                                              {"=", Op::kIn},
                                                                              {"<", Op::kLess},
                                                                              {">", Op::kGreater}});
    for (const auto& [symbol, op] : kSymbols) {
      if (Take(symbol)) return compare(op);
    }
    if (Take("BETWEEN")) {
      const Predicate from = compare(Op::kGreaterOrEqual);
      Expect("AND");
      return Predicate::Join(Op::kAnd, {from, compare(Op::kLessOrEqual)});
    }
    if (Take("IN")) {
      Expect("(");
      Predicate in = compare(Op::kIn);
      while (Take(",")) {
        const Predicate next = compare(Op::kIn);
        if (in.op == Op::kIn) {
          in.values.append_range(next.values);
        } else {
          in = next;  // No value equals the constants so far.
        }
      }
      Expect(")");
      return in;
    }
    if (may_be(TypeId::kString) && Take("LIKE")) {
      Predicate like = compare(Op::kStartsWith);
      auto& pattern = std::get<std::string>(like.values[0]);
      if (pattern.empty() || pattern.find_first_of("%_") != pattern.size() - 1 || pattern.back() != '%') {
        throw Error::Usage("LIKE takes only a plain prefix here, such as 'abc%'",
                           "For other patterns, use meltrun sql.");
      }
      pattern.pop_back();
      return like;
    }
    if (!may_be(TypeId::kBoolean)) Fail("a comparison");
    return {Op::kIn, column.field->id, {true}};
  }

  std::string_view rest_;
  FindColumn find_;
  int depth_ = 0;
};

}  // namespace

Predicate ParsePredicate(std::string_view text, const Type& row) {
  return ParsePredicate(text, [&](const std::string& name) { return PathNamed(row, name); });
}

Predicate ParsePredicate(std::string_view text, const FindColumn& find) { return Parser(text, find).TakeAll(); }

}  // namespace meltrun::iceberg
