#include "base/decimal.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <array>

#include "base/bytes.h"

namespace meltrun {
namespace {

constexpr auto kPowersOfTen = [] {
  std::array<Int128, kDecimalPrecisionMax + 1> powers{1};
  for (size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * 10;
  return powers;
}();

bool FitsDigits(Int128 value, int digits) {
  return value == 0 || (digits > 0 && value < kPowersOfTen[digits] && value > -kPowersOfTen[digits]);
}

// Whether `bytes` means the same without its first byte.
bool HasSignPadding(std::string_view bytes) {
  return bytes.size() > 1 && static_cast<int8_t>(bytes[0]) == (static_cast<int8_t>(bytes[1]) < 0 ? -1 : 0);
}

}  // namespace

std::optional<Decimal> Decimal::Parse(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  Decimal number;
  bool after_point = false;
  bool has_digits = false;
  for (; !text.empty() && text[0] != 'e' && text[0] != 'E'; text.remove_prefix(1)) {
    if (text[0] == '.' && !after_point) {
      after_point = true;
      continue;
    }
    if (!absl::ascii_isdigit(text[0])) return std::nullopt;
    has_digits = true;
    if (after_point) ++number.scale;
    if (number.unscaled < kPowersOfTen[kDecimalPrecisionMax - 1]) {
      number.unscaled = number.unscaled * 10 + (text[0] - '0');
    } else if (text[0] == '0') {
      --number.scale;
    } else {
      return std::nullopt;
    }
  }
  constexpr int kExponentMax = 1000;
  int exponent = 0;
  if (!has_digits || (!text.empty() && !absl::SimpleAtoi(text.substr(1), &exponent))) return std::nullopt;
  if (exponent > kExponentMax || exponent < -kExponentMax) return std::nullopt;
  return Decimal{negative ? -number.unscaled : number.unscaled, number.scale - exponent};
}

std::optional<Int128> Decimal::As(int precision, int new_scale) const {
  if (unscaled == 0) return 0;
  const int shift = new_scale - scale;
  if (shift >= 0) {
    if (!FitsDigits(unscaled, precision - shift)) return std::nullopt;
    return unscaled * kPowersOfTen[shift];
  }
  if (-shift > kDecimalPrecisionMax || unscaled % kPowersOfTen[-shift] != 0) return std::nullopt;
  const Int128 value = unscaled / kPowersOfTen[-shift];
  return FitsDigits(value, precision) ? std::optional(value) : std::nullopt;
}

std::string Decimal::ToString() const {
  std::string text = fmt::to_string(unscaled);
  if (scale <= 0) return unscaled == 0 ? text : text.append(-scale, '0');
  const int sign = unscaled < 0 ? 1 : 0;
  const int digits = static_cast<int>(text.size()) - sign;
  if (digits <= scale) text.insert(sign, scale - digits + 1, '0');
  return text.insert(text.size() - scale, 1, '.');
}

std::optional<int> ScaleToHold(const Decimal& value, int scale) {
  for (int distance = 0; distance <= kDecimalPrecisionMax; ++distance) {
    for (const int other : {scale + distance, scale - distance}) {
      if (other >= 0 && other <= kDecimalPrecisionMax && value.As(kDecimalPrecisionMax, other)) return other;
    }
  }
  return std::nullopt;
}

std::optional<Int128> FromTwosComplement(std::string_view bytes) {
  while (HasSignPadding(bytes)) bytes.remove_prefix(1);
  if (bytes.empty() || bytes.size() > sizeof(Int128)) return std::nullopt;
  Int128 value = static_cast<int8_t>(bytes[0]) < 0 ? -1 : 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

std::string ToTwosComplement(Int128 value, int width) {
  std::string bytes = LittleBytes(value);
  std::ranges::reverse(bytes);
  if (width > 0) return bytes.substr(bytes.size() - width);
  std::string_view shortest = bytes;
  while (HasSignPadding(shortest)) shortest.remove_prefix(1);
  return std::string(shortest);
}

}  // namespace meltrun
