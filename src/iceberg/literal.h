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

// One primitive value or null, for metadata and predicates; rows stay in Arrow. A Literal does not know its Type.
// Integers and times are int64_t, floats are double and decimals are unscaled, so a type promotion changes no Literal.
using Literal = std::variant<std::monostate, bool, int64_t, double, Int128, std::string>;

inline bool IsNull(const Literal& value) { return value.index() == 0; }
bool IsNan(const Literal& value);
// Orders values as SQL engines do: NaN equals itself and is above every number, and -0.0 equals 0.0.
std::weak_ordering Compare(const Literal& a, const Literal& b);
inline std::weak_ordering Compare(double a, double b) {
  if (a < b) return std::weak_ordering::less;
  return a > b ? std::weak_ordering::greater : std::isnan(a) <=> std::isnan(b);
}

// Whether a < b. False if either is null, as an unknown bound is.
inline bool Below(const Literal& a, const Literal& b) { return !IsNull(a) && !IsNull(b) && std::is_lt(Compare(a, b)); }

// These convert to and from Iceberg's binary single-value form, used for bounds. Bytes invalid for `type` give null,
// and so do the bounds of a variant.
std::string ToBytes(const Type& type, const Literal& value);
Literal FromBytes(const Type& type, std::string_view bytes);

// Returns Iceberg's JSON single-value form, without the quotes: ISO 8601 times, plain decimals, binary in hex. A
// variant is JSON.
std::string ToText(const Type& type, const Literal& value);
// Parses what ToText writes, except for a variant. Returns nullopt unless `type` can hold the value. A timestamp
// without a zone is taken as UTC.
std::optional<Literal> FromText(const Type& type, std::string_view text);

// These read a value from an array and append one to a builder, which must be of the Arrow type for `type`.
Literal LiteralAt(const Type& type, const arrow::Array& array, int64_t row);
void AppendLiteral(const Type& type, const Literal& value, arrow::ArrayBuilder& builder);
// A faster AppendLiteral for an int, long, date, time or timestamp. `value` must be within the type's range.
void AppendInteger(TypeId type, int64_t value, arrow::ArrayBuilder& builder);

}  // namespace meltrun::iceberg
