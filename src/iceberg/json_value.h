#pragma once

#include <string>

#include "base/arrow.h"
#include "iceberg/literal.h"

// Values of any type, nested ones too, in Iceberg's JSON single-value form.
namespace meltrun::iceberg {

// Appends the value at `row` of `array` as JSON. Unlike the specification, it writes structs by member name, and maps
// with string keys as plain objects.
void AppendAsJson(std::string& out, const Type& type, const arrow::Array& array, int64_t row);
// The same for a value that is neither null nor nested.
void AppendAsJson(std::string& out, const Type& type, const Literal& value);

// The text that a table shows for the value at `row` of `column`, which must not be null. A nested one is JSON.
std::string CellText(const Type& type, const arrow::Array& column, int64_t row);

// Appends a field's default `value`, as table metadata stores it, to a builder of the Arrow type for `type`.
void AppendDefault(const Type& type, const Json& value, arrow::ArrayBuilder& builder);

}  // namespace meltrun::iceberg
