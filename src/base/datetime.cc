#include "base/datetime.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/compile.h>

namespace meltrun {
namespace {

// Each Take function consumes what it reads from the front of `text`.
std::optional<int64_t> TakeDigits(std::string_view& text, size_t at_least, size_t at_most) {
  int64_t value = 0;
  size_t count = 0;
  for (; count < at_most && count < text.size() && absl::ascii_isdigit(text[count]); ++count) {
    value = value * 10 + (text[count] - '0');
  }
  if (count < at_least) return std::nullopt;
  text.remove_prefix(count);
  return value;
}

bool Take(std::string_view& text, char wanted) { return absl::ConsumePrefix(&text, {&wanted, 1}); }

std::optional<int64_t> TakePairAfter(std::string_view& text, char separator) {
  return Take(text, separator) ? TakeDigits(text, 2, 2) : std::nullopt;
}

std::optional<int64_t> TakeDate(std::string_view& text) {
  const bool negative = Take(text, '-');
  if (!negative) Take(text, '+');
  const auto year = TakeDigits(text, 4, 6);
  const auto month = TakePairAfter(text, '-');
  const auto day = TakePairAfter(text, '-');
  if (!year || !month || !day) return std::nullopt;
  const absl::CivilDay date(negative ? -*year : *year, *month, *day);
  if (date.month() != *month || date.day() != *day) return std::nullopt;
  return date - kEpochDay;
}

std::optional<int64_t> TakeTime(std::string_view& text) {
  const auto hour = TakeDigits(text, 2, 2);
  const auto minute = TakePairAfter(text, ':');
  const auto second = text.starts_with(':') ? TakePairAfter(text, ':') : 0;
  if (!hour || !minute || !second || *hour > 23 || *minute > 59 || *second > 59) return std::nullopt;
  int64_t nanos = 0;
  if (Take(text, '.')) {
    const size_t before = text.size();
    const auto fraction = TakeDigits(text, 1, 9);
    if (!fraction) return std::nullopt;
    nanos = *fraction;
    for (size_t digits = before - text.size(); digits < 9; ++digits) nanos *= 10;
  }
  return ((*hour * 60 + *minute) * 60 + *second) * kSecond + nanos;
}

std::optional<int64_t> TakeZoneOffset(std::string_view& text) {
  if (Take(text, 'Z') || Take(text, 'z')) return 0;
  const bool west = Take(text, '-');
  if (!west && !Take(text, '+')) return std::nullopt;
  const auto hours = TakeDigits(text, 2, 2);
  const auto minutes = Take(text, ':') || !text.empty() ? TakeDigits(text, 2, 2) : 0;
  if (!hours || !minutes || *hours > 18 || *minutes > 59) return std::nullopt;
  return (*hours * 60 + *minutes) * 60 * kSecond * (west ? -1 : 1);
}

}  // namespace

std::optional<int64_t> ParseTime(std::string_view text) {
  const auto nanos = TakeTime(text);
  const auto offset = text.empty() ? 0 : TakeZoneOffset(text);
  if (!nanos || !offset || !text.empty()) return std::nullopt;
  return (*nanos - *offset + kDay) % kDay;
}

std::optional<Timestamp> ParseTimestamp(std::string_view text) {
  const auto days = TakeDate(text);
  const auto nanos = Take(text, 'T') || Take(text, ' ') ? TakeTime(text) : 0;
  const auto offset = text.empty() ? 0 : TakeZoneOffset(text);
  if (!days || !nanos || !offset || !text.empty()) return std::nullopt;
  return Timestamp{Int128{*days} * kDay + *nanos - *offset};
}

std::string FormatDate(int64_t days) {
  const absl::CivilDay date = kEpochDay + days;
  const std::string_view sign = date.year() < 0 ? "-" : date.year() > 9999 ? "+" : "";
  return fmt::format(FMT_COMPILE("{}{:04}-{:02}-{:02}"), sign, std::abs(date.year()), date.month(), date.day());
}

std::string FormatTime(int64_t value, int64_t unit) {
  const int64_t per_second = kSecond / unit;
  const int64_t seconds = value / per_second;
  std::string text = fmt::format(FMT_COMPILE("{:02}:{:02}:{:02}"), seconds / 3600, seconds / 60 % 60, seconds % 60);
  // The added 1 keeps the fraction's leading zeros.
  if (per_second > 1) text += "." + fmt::to_string(per_second + value % per_second).substr(1);
  return text;
}

std::string FormatTimestamp(int64_t value, int64_t unit) {
  const int64_t per_day = kDay / unit;
  return FormatDate(FloorDivide(value, per_day)) + "T" + FormatTime((value % per_day + per_day) % per_day, unit);
}

}  // namespace meltrun
