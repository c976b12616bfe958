#pragma once

#include <string>

#include "base/arrow.h"
#include "iceberg/type.h"

// Values of any type, nested ones too, in Iceberg's JSON single-value form.
namespace meltrun::iceberg {

// Unlike the specification, this writes structs by member name, and maps with string keys as plain objects.
void AppendAsJson(std::string& out, const Type& type, const arrow::Array& array, int64_t row);

// Reads a field's default into a builder of the type's Arrow type.
void AppendDefault(const Type& type, const Json& value, arrow::ArrayBuilder& builder);

}  // namespace meltrun::iceberg
