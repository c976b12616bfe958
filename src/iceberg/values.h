#pragma once

#include "iceberg/literal.h"

// Helpers for loops over a column's values that are compiled once for each type.
namespace meltrun::iceberg {

// Orders the plain values that VisitValues gives as Compare orders Literals.
struct ValueLess {
  bool operator()(double a, double b) const { return Compare(a, b) < 0; }
  template <class T>
  bool operator()(T a, T b) const {
    return a < b;
  }
};

// Calls `visit(stored, value_at)` once, so that a loop in `visit` is compiled for the column's type. `stored` is a
// dummy of the C++ type that a Literal uses for the column, and `value_at(row)` returns a value that converts to that
// type. `column` must be primitive, not all null, and not dictionary-encoded.
template <class Visit>
void VisitValues(const arrow::Array& column, Visit visit) {
  const auto numbers = [&]<class Held, class Stored>(Held, Stored stored) {
    visit(stored, [values = column.data()->GetValues<Held>(1)](int64_t row) { return Stored{values[row]}; });
  };
  switch (column.type_id()) {
    case arrow::Type::BOOL:
      return visit(false, [&](int64_t row) { return As<arrow::BooleanArray>(column).Value(row); });
    case arrow::Type::INT32:
    case arrow::Type::DATE32: return numbers(int32_t{}, int64_t{});
    case arrow::Type::FLOAT: return numbers(float{}, double{});
    case arrow::Type::DOUBLE: return numbers(double{}, double{});
    case arrow::Type::DECIMAL32: return numbers(int32_t{}, Int128{});
    case arrow::Type::DECIMAL64: return numbers(int64_t{}, Int128{});
    case arrow::Type::DECIMAL128: return visit(Int128{}, [&](int64_t row) { return DecimalAt(column, row); });
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
      return visit(std::string(), [&](int64_t row) { return As<arrow::BinaryArray>(column).GetView(row); });
    case arrow::Type::FIXED_SIZE_BINARY: return visit(std::string(), [&](int64_t row) { return BytesAt(column, row); });
    default: return numbers(int64_t{}, int64_t{});
  }
}

}  // namespace meltrun::iceberg
