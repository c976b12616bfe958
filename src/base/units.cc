#include "base/units.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <array>
#include <charconv>
#include <map>
#include <optional>

#include "base/error.h"

namespace meltrun {
namespace {

std::optional<int64_t> ParseQuantity(std::string_view text, const std::map<std::string, int64_t>& units) {
  double number = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  const auto unit = units.find(absl::AsciiStrToLower(absl::StripAsciiWhitespace({rest, text.end()})));
  if (error != std::errc() || unit == units.end()) return std::nullopt;
  const double quantity = number * static_cast<double>(unit->second);
  if (quantity >= 0 && quantity < 1e18) return static_cast<int64_t>(quantity);
  return std::nullopt;
}

}  // namespace

int64_t ParseInteger(std::string_view text) {
  if (int64_t value = 0; absl::SimpleAtoi(text, &value)) return value;
  throw Error::Usage(fmt::format("\"{}\" is not a whole number", text));
}

int64_t ParseBytes(std::string_view text) {
  static const std::map<std::string, int64_t> kUnits = {{"", 1},
                                                        {"b", 1},
                                                        {"k", kKiB},
                                                        {"kib", kKiB},
                                                        {"kb", 1'000},
                                                        {"m", kMiB},
                                                        {"mib", kMiB},
                                                        {"mb", 1'000'000},
                                                        {"g", kGiB},
                                                        {"gib", kGiB},
                                                        {"gb", 1'000'000'000},
                                                        {"tib", 1024 * kGiB},
                                                        {"tb", 1'000'000'000'000}};
  if (const auto bytes = ParseQuantity(text, kUnits)) return *bytes;
  throw Error::Usage(fmt::format("\"{}\" is not a size", text), "Write it like 512MiB or 2GiB.");
}

Millis ParseDuration(std::string_view text) {
  static const std::map<std::string, int64_t> kUnits = {{"ms", 1},       {"s", 1'000},     {"m", 60'000},
                                                        {"min", 60'000}, {"h", 3'600'000}, {"d", 86'400'000}};
  if (const auto millis = ParseQuantity(text, kUnits)) return Millis(*millis);
  throw Error::Usage(fmt::format("\"{}\" is not a duration", text), "Write it like 500ms, 10s, 5m, 12h or 3d.");
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  return fmt::format("{:.1f} {}", size, kUnits[unit]);
}

std::string FormatDuration(Millis duration) {
  const int64_t ms = duration.count();
  if (ms >= 7'200'000 || (ms > 0 && ms % 3'600'000 == 0)) return fmt::format("{}h", ms / 3'600'000);
  if (ms >= 600'000 || (ms >= 60'000 && ms % 60'000 == 0)) return fmt::format("{}m", ms / 60'000);
  return ms >= 10'000 || ms % 1000 == 0 ? fmt::format("{}s", ms / 1000) : fmt::format("{}ms", ms);
}

std::string FormatCount(int64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string Counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", FormatCount(count), noun, count == 1 ? "" : "s");
}

}  // namespace meltrun
