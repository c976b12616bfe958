#pragma once

#include <absl/time/civil_time.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/decimal.h"

namespace meltrun {

// Units of time, in nanoseconds.
inline constexpr int64_t kMicrosecond = 1'000;
inline constexpr int64_t kMillisecond = 1'000'000;
inline constexpr int64_t kSecond = 1'000'000'000;
inline constexpr int64_t kHour = 3'600 * kSecond;
inline constexpr int64_t kDay = 24 * kHour;

inline constexpr absl::CivilDay kEpochDay(1970, 1, 1);

template <class T>
constexpr T FloorDivide(T value, std::type_identity_t<T> divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

struct Timestamp {
  Int128 nanos = 0;  // Since 1970; in UTC if the text had a zone.
};

// ISO 8601 only, since no other order of day and month can be told for certain.
std::optional<int64_t> ParseTime(std::string_view text);  // Nanoseconds since midnight.
std::optional<Timestamp> ParseTimestamp(std::string_view text);

std::string FormatDate(int64_t days);
// `unit` is the unit of `value` and sets the number of digits after the second.
std::string FormatTime(int64_t value, int64_t unit);
std::string FormatTimestamp(int64_t value, int64_t unit);
inline std::string FormatInstant(int64_t ms) { return FormatTimestamp(ms, kMillisecond) + "Z"; }

}  // namespace meltrun
