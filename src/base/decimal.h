#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace meltrun {

using Int128 = __int128_t;

inline constexpr int kDecimalPrecisionMax = 38;

// The exact number `unscaled` / 10^`scale`. No operation on it rounds.
struct Decimal {
  Int128 unscaled = 0;
  int scale = 0;

  // Parses text like "-12.50" or "1.25e3". Returns nullopt if `text` is not a number or has over 38 significant digits.
  static std::optional<Decimal> Parse(std::string_view text);
  // Returns the unscaled value as a decimal(precision, new_scale), or nullopt if that type cannot hold it exactly.
  std::optional<Int128> As(int precision, int new_scale) const;
  std::string ToString() const;
};

// A source column of exact numbers that declares no scale (like PostgreSQL's `numeric`) or over 38 digits is stored as
// a 38-digit decimal whose scale adapts to its values. Returns the scale that such a column starts with: the declared
// scale if that leaves 19 digits before the point, and otherwise 0.
inline int FirstScale(int declared) { return declared > 0 && declared < 20 ? declared : 0; }
// Returns the scale nearest to `scale` at which a 38-digit decimal holds `value` exactly, or nullopt if there is no
// such scale. Trailing zeros of `value` need not be kept.
std::optional<int> ScaleToHold(const Decimal& value, int scale);

// Reads big-endian two's complement, in which Iceberg, Avro and Kafka Connect store unscaled values. Returns nullopt if
// `bytes` is empty or the value needs over 128 bits.
std::optional<Int128> FromTwosComplement(std::string_view bytes);
// Writes big-endian two's complement in `width` bytes, or in as few as possible if `width` is 0.
std::string ToTwosComplement(Int128 value, int width = 0);

}  // namespace meltrun
