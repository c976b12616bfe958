#pragma once

#include <string>
#include <string_view>

#include "iceberg/literal.h"
#include "iceberg/type.h"

namespace meltrun::iceberg {

// An Iceberg transform, which derives a partition value or a sort key from a column's value.
struct Transform {
  enum class Kind { kIdentity, kBucket, kTruncate, kYear, kMonth, kDay, kHour, kVoid, kUnknown };

  Kind kind = Kind::kIdentity;
  int width = 0;             // The number of buckets, or the width to truncate to.
  std::string unknown_name;  // The original text of a kUnknown transform.

  // Parses the form in table metadata, like "bucket[16]". An unrecognised name gives kUnknown: a table that uses it can
  // be read but not written.
  static Transform Parse(std::string_view text);
  std::string ToString() const;

  // Whether the transform can be applied to a column of type `source`.
  bool Accepts(const Type& source) const;
  Type ResultType(const Type& source) const;
  // Whether a <= b implies Apply(a) <= Apply(b).
  bool keeps_order() const { return kind != Kind::kBucket && kind != Kind::kVoid && kind != Kind::kUnknown; }
  Literal Apply(const Type& source, const Literal& value) const;
  // Returns a result of Apply in human-readable form, like "2024-03" for a month.
  std::string Describe(const Type& source, const Literal& result) const;

  bool operator==(const Transform&) const = default;
};

// The 32-bit Murmur3 hash that buckets are taken from.
int32_t BucketHash(const Type& type, const Literal& value);

}  // namespace meltrun::iceberg
