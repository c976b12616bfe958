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

// Divides by a positive `divisor`, rounding towards negative infinity.
template <class T>
constexpr T FloorDivide(T value, std::type_identity_t<T> divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

// A parsed date and time, wide enough that no year overflows it.
struct Timestamp {
  Int128 nanos = 0;  // Since 1970; in UTC if the text had a zone.
};

// These parse ISO 8601 only, because other formats leave the order of day and month ambiguous. They return nullopt for
// any other text. ParseTime returns nanoseconds since midnight, and ParseTimestamp also accepts a bare date.
std::optional<int64_t> ParseTime(std::string_view text);
std::optional<Timestamp> ParseTimestamp(std::string_view text);

// Formats days since 1970 as "2024-03-01".
std::string FormatDate(int64_t days);
// These format as ISO 8601, without a zone. `unit` is the unit of `value`, such as kMicrosecond, and sets the number of
// fractional digits.
std::string FormatTime(int64_t value, int64_t unit);
std::string FormatTimestamp(int64_t value, int64_t unit);
// Formats milliseconds since 1970 as "2024-03-01T12:00:00.000Z".
inline std::string FormatInstant(int64_t ms) { return FormatTimestamp(ms, kMillisecond) + "Z"; }

}  // namespace meltrun
