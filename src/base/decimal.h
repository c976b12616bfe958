#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace meltrun {

using Int128 = __int128_t;

inline constexpr int kDecimalPrecisionMax = 38;

// The number `unscaled` / 10^`scale`. Nothing here ever rounds.
struct Decimal {
  Int128 unscaled = 0;
  int scale = 0;

  // Reads "-12.50" or "1.25e3". Empty if it is no number or has over 38 significant digits.
  static std::optional<Decimal> Parse(std::string_view text);
  // The unscaled value as a decimal(precision, new_scale), if that holds it exactly.
  std::optional<Int128> As(int precision, int new_scale) const;
  std::string ToString() const;
};

// The rule for a column of exact numbers that declares no scale, like PostgreSQL's `numeric`, or over 38 digits. It is
// a decimal of 38 digits whose scale follows its values. It starts with the declared scale, if that leaves room for a
// long.
inline int FirstScale(int declared) { return declared > 0 && declared < 20 ? declared : 0; }
// The scale nearest to `scale` at which such a column holds `value`, whose trailing zeros do not count. Empty if there
// is none.
std::optional<int> ScaleToHold(const Decimal& value, int scale);

// Big-endian two's complement, as Iceberg, Avro and Kafka Connect store unscaled values.
std::optional<Int128> FromTwosComplement(std::string_view bytes);
// With no `width`, as few bytes as hold the value.
std::string ToTwosComplement(Int128 value, int width = 0);

}  // namespace meltrun
