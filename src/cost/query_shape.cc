#include "cost/query_shape.h"

#include <absl/strings/ascii.h>
#include <re2/re2.h>

#include "base/text.h"

namespace meltrun::cost {

std::string QueryShape(std::string_view query) {
  constexpr size_t kLengthMax = 200;
  static const RE2 kBlank(R"((?:\s|--[^\n\r]*|/\*[^*/]*\*/)+)");
  // A backslash may escape the closing quote. Double quotes are a common mistake for single ones.
  static const RE2 kLiteral(R"((?:'[^'\\]*')+|(?:"[^"]*")+|\.?\d[\w.]*)");
  // A small number that starts a clause, like that of GROUP BY 1, is compared with no row.
  static const RE2 kPlain(R"(((?i:select|by|limit) +\d\d?(?:[ ,;]|$)|[\pL_][\pL\w]*|[-+*/%<>=!~^&|@#?:;,.()\[\]{}]))");
  std::string shape;
  for (std::string_view plain; !query.empty() && shape.size() < 4 * kLengthMax;) {
    if (RE2::Consume(&query, kBlank)) {
      shape += ' ';
    } else if (RE2::Consume(&query, kLiteral)) {
      shape += '?';
    } else if (!query.starts_with("/*") && RE2::Consume(&query, kPlain, &plain)) {
      shape += plain;
    } else {
      shape += "...";
      break;
    }
  }
  absl::RemoveExtraAsciiWhitespace(&shape);
  return std::string(FirstCodePoints(shape, kLengthMax));
}

}  // namespace meltrun::cost
