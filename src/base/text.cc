#include "base/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>
#include <ranges>

#include "base/json.h"

namespace meltrun {
namespace {

bool StartsCodePoint(char byte) { return (byte & 0xc0) != 0x80; }

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replace = diagonal + (absl::ascii_tolower(letter) == absl::ascii_tolower(b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replace, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string FormatUuid(std::string_view bytes) {
  std::string text = absl::BytesToHexString(bytes);
  for (const size_t dash : {8, 13, 18, 23}) text.insert(dash, 1, '-');
  return text;
}

std::optional<std::string> ParseUuid(std::string_view text) {
  auto bytes = ParseHex(absl::StrReplaceAll(text, {{"-", ""}}));
  return bytes && bytes->size() == 16 ? bytes : std::nullopt;
}

std::optional<std::string> ParseHex(std::string_view text) {
  if (std::string bytes; absl::HexStringToBytes(text, &bytes)) return bytes;
  return std::nullopt;
}

std::optional<std::string> ParseBase64(std::string_view text) {
  // Abseil also takes a dot as padding, which would turn the number "123." into bytes.
  if (text.size() % 4 != 0 || text.find_first_of(". \t\r\n") != std::string_view::npos) return std::nullopt;
  if (std::string bytes; absl::Base64Unescape(text, &bytes)) return bytes;
  return std::nullopt;
}

std::string_view FirstCodePoints(std::string_view text, size_t count) {
  for (size_t i = 0; i < text.size(); ++i) {
    if (StartsCodePoint(text[i]) && count-- == 0) return text.substr(0, i);
  }
  return text;
}

size_t CountCodePoints(std::string_view text) { return std::ranges::count_if(text, StartsCodePoint); }

std::string AsUtf8(std::string_view bytes) { return Json::parse(JsonText(Json(bytes))); }

std::string DigitsAsZero(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const bool is_digit = absl::ascii_isdigit(c);
    if (!is_digit || !result.ends_with('0')) result += is_digit ? '0' : c;
  }
  return result;
}

std::string Excerpt(std::string_view text) {
  const std::string_view start = FirstCodePoints(text, 60);
  return std::string(start) + (start.size() < text.size() ? "..." : "");
}

void AppendJsonString(std::string& out, std::string_view text) {
  out += '"';
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      out += {'\\', c};
    } else if (c == '\n') {
      out += "\\n";
    } else if (static_cast<unsigned char>(c) < 0x20) {
      out += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      out += c;
    }
  }
  out += '"';
}

std::vector<std::string> SplitList(std::string_view text) {
  if (absl::StripAsciiWhitespace(text).empty()) return {};
  std::vector<std::string> parts(1);
  int depth = 0;
  char open_quote = 0;
  for (const char c : text) {
    if (open_quote != 0) {
      if (c == open_quote) open_quote = 0;
    } else if (c == '"' || c == '`') {
      open_quote = c;
    } else if (c == '(' || c == '<' || c == '[') {
      ++depth;
    } else if (c == ')' || c == '>' || c == ']') {
      --depth;
    } else if (c == ',' && depth == 0) {
      parts.emplace_back();
      continue;
    }
    parts.back() += c;
  }
  for (std::string& part : parts) absl::StripAsciiWhitespace(&part);
  return parts;
}

std::string_view Unquoted(std::string_view name) {
  const bool quoted = name.size() >= 2 && (name[0] == '"' || name[0] == '`') && name.back() == name[0];
  return quoted ? name.substr(1, name.size() - 2) : name;
}

std::string SuggestAmong(std::string_view name, const std::vector<std::string>& known, std::string_view plural_noun) {
  if (known.empty()) return fmt::format("There are no {} yet.", plural_noun);
  const auto distance = [&](const std::string& other) { return EditDistance(name, other); };
  const std::string& nearest = *std::ranges::min_element(known, {}, distance);
  if (distance(nearest) <= (name.size() + 1) / 3) return fmt::format("Did you mean {}?", nearest);
  constexpr size_t kListedMax = 20;
  return fmt::format("The {} are: {}{}.", plural_noun, fmt::join(known | std::views::take(kListedMax), ", "),
                     known.size() > kListedMax ? " and more" : "");
}

}  // namespace meltrun
