#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "iceberg/literal.h"

// Values of format 3's type `variant`, in the binary encoding that Parquet specifies.
//
// A variant has two parts: `metadata`, a dictionary of member names, and `value`. In memory a variant column is one
// binary column, with the two parts joined in that order. No bytes at all stand for a variant's own null.
namespace meltrun::iceberg {

// One decoded variant.
struct Variant {
  static constexpr int kDepthMax = 500;

  TypeId type = TypeId::kUnknown;  // kUnknown is null, kStruct an object and kList an array. Integers are kLong.
  Literal value;
  int scale = 0;               // Of a decimal.
  std::vector<Variant> items;  // An object's members, or an array's elements.
  std::string name;            // Set if this is a member of an object.

  Type primitive_type() const { return {type, kDecimalPrecisionMax, scale}; }
};

// Returns the joined parts. Equal values give equal bytes, whatever the order of their members. Throws if an object has
// a name twice.
std::string EncodeVariant(const Variant& variant);

struct VariantParts {
  std::string_view metadata;
  std::string_view value;
};
// SplitVariant and DecodeVariant throw if the bytes are damaged.
VariantParts SplitVariant(std::string_view joined);
Variant DecodeVariant(VariantParts parts);

}  // namespace meltrun::iceberg
