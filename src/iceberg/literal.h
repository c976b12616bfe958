#pragma once

#include <cmath>
#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/arrow.h"
#include "base/decimal.h"
#include "iceberg/type.h"

namespace meltrun::iceberg {

// One primitive value, for metadata and predicates; rows stay in Arrow. Its Type is kept beside it.
// Integers and times are int64_t, floats are double and decimals are unscaled, so a promotion changes no value.
using Literal = std::variant<std::monostate, bool, int64_t, double, Int128, std::string>;

inline bool IsNull(const Literal& value) { return value.index() == 0; }
bool IsNan(const Literal& value);
// As SQL engines order values: NaN equals itself and is above every number, and -0.0 equals 0.0.
std::weak_ordering Compare(const Literal& a, const Literal& b);
inline std::weak_ordering Compare(double a, double b) {
  if (a < b) return std::weak_ordering::less;
  return a > b ? std::weak_ordering::greater : std::isnan(a) <=> std::isnan(b);
}

// Iceberg's binary form, used for bounds. Bytes that cannot be a value of `type` give null.
std::string ToBytes(const Type& type, const Literal& value);
Literal FromBytes(const Type& type, std::string_view bytes);

// Iceberg's JSON single-value form, without the quotes: ISO 8601 times, plain decimals, binary in hex.
std::string ToText(const Type& type, const Literal& value);
// Empty unless `type` holds the value exactly. A timestamp without a zone is taken as UTC.
std::optional<Literal> FromText(const Type& type, std::string_view text);

// The array or builder must be of the type's Arrow type.
Literal LiteralAt(const Type& type, const arrow::Array& array, int64_t row);
void AppendLiteral(const Type& type, const Literal& value, arrow::ArrayBuilder& builder);
// For a value of any type that is an integer underneath, and within its range.
void AppendInteger(TypeId type, int64_t value, arrow::ArrayBuilder& builder);

}  // namespace meltrun::iceberg
