#pragma once

#include <simdjson.h>

#include "iceberg/variant.h"

// Converts variants to and from JSON.
namespace meltrun::iceberg {

// A number becomes an integer or a decimal if it is written as one, and otherwise a double. Throws an Error for a
// number that would lose digits and for too deep a value, and simdjson's error for bad JSON.
Variant VariantOfJson(simdjson::ondemand::value& json);
// The same for JSON text. It throws nothing but an Error.
Variant ParseVariant(std::string_view json);

// Values that JSON has no type for, like dates, become strings.
std::string ToJsonText(const Variant& variant);

}  // namespace meltrun::iceberg
