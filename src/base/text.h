#pragma once

#include <absl/strings/match.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace meltrun {

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";  // In UTF-8.

std::string FormatUuid(std::string_view bytes);
std::optional<std::string> ParseUuid(std::string_view text);
std::optional<std::string> ParseHex(std::string_view text);
// Strict: padded, and with no white space.
std::optional<std::string> ParseBase64(std::string_view text);

// The first `count` code points of UTF-8 `text`.
std::string_view FirstCodePoints(std::string_view text, size_t count);
size_t CountCodePoints(std::string_view text);
// With U+FFFD in place of what is not UTF-8.
std::string AsUtf8(std::string_view bytes);
// With a 0 in place of each run of digits, so that "app-12.log" and "app-3.log" are the same.
std::string DigitsAsZero(std::string_view text);
// `text` cut to a length that suits a message.
std::string Excerpt(std::string_view text);
void AppendJsonString(std::string& out, std::string_view text);

// Splits at commas outside brackets and quotes, and trims the parts: "a, f(b, c)" has two.
std::vector<std::string> SplitList(std::string_view text);
// Takes off the double quotes or backticks around a name, if it has any.
std::string_view Unquoted(std::string_view name);

// The item with that name, or else one whose name differs only in letter case, or else the end.
template <class Items, class NameOf = std::identity>
auto FindNamed(Items& items, std::string_view name, NameOf name_of = {}) {
  const auto exact = std::ranges::find(items, name, name_of);
  const auto is_alike = [&](std::string_view other) { return absl::EqualsIgnoreCase(other, name); };
  return exact != items.end() ? exact : std::ranges::find_if(items, is_alike, name_of);
}

// A hint for a name that is not among `known`: the nearest one, or else the list.
std::string SuggestAmong(std::string_view name, const std::vector<std::string>& known, std::string_view plural_noun);

}  // namespace meltrun
