#pragma once

#include <absl/strings/match.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace meltrun {

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";  // In UTF-8.

// These convert between the 16 bytes of a UUID and its text. The Parse functions return nullopt for malformed text.
std::string FormatUuid(std::string_view bytes);
std::optional<std::string> ParseUuid(std::string_view text);
std::optional<std::string> ParseHex(std::string_view text);
// Accepts only padded base64 without white space.
std::optional<std::string> ParseBase64(std::string_view text);

// The first `count` code points of UTF-8 `text`.
std::string_view FirstCodePoints(std::string_view text, size_t count);
size_t CountCodePoints(std::string_view text);
// Returns `bytes` with each invalid UTF-8 sequence replaced by U+FFFD.
std::string AsUtf8(std::string_view bytes);
// Replaces each run of digits with one 0, so that "app-12.log" and "app-3.log" give the same text.
std::string DigitsAsZero(std::string_view text);
// Shortens `text` for an error message, adding "..." if anything was cut off.
std::string Excerpt(std::string_view text);
// Appends `text` as a quoted and escaped JSON string.
void AppendJsonString(std::string& out, std::string_view text);

// Splits at commas outside brackets and quotes, and trims the parts: "a, f(b, c)" has two.
std::vector<std::string> SplitList(std::string_view text);
// Removes the double quotes or backticks around a name, if it has any.
std::string_view Unquoted(std::string_view name);

// Returns an iterator to the item called `name`, else to one whose name differs only in letter case, else items.end().
template <class Items, class NameOf = std::identity>
auto FindNamed(Items& items, std::string_view name, NameOf name_of = {}) {
  const auto exact = std::ranges::find(items, name, name_of);
  const auto is_alike = [&](std::string_view other) { return absl::EqualsIgnoreCase(other, name); };
  return exact != items.end() ? exact : std::ranges::find_if(items, is_alike, name_of);
}

// Returns an error hint for a `name` that is not in `known`: "Did you mean ...?" if one is close, and otherwise a list
// of the known names. `plural_noun` says what they are, like "columns".
std::string SuggestAmong(std::string_view name, const std::vector<std::string>& known, std::string_view plural_noun);

}  // namespace meltrun
