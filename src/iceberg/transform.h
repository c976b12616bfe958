#pragma once

#include <string>
#include <string_view>

#include "iceberg/literal.h"
#include "iceberg/type.h"

namespace meltrun::iceberg {

// Derives a partition value from a column's value.
struct Transform {
  enum class Kind { kIdentity, kBucket, kTruncate, kYear, kMonth, kDay, kHour, kVoid, kUnknown };

  Kind kind = Kind::kIdentity;
  int width = 0;  // The number of buckets, or the width to truncate to.
  std::string unknown_name;

  // "bucket[16]". A name from a later specification gives kUnknown, which can be read but not written.
  static Transform Parse(std::string_view text);
  std::string ToString() const;

  bool Accepts(const Type& source) const;
  Type ResultType(const Type& source) const;
  // Whether a <= b implies Apply(a) <= Apply(b).
  bool keeps_order() const { return kind != Kind::kBucket && kind != Kind::kVoid && kind != Kind::kUnknown; }
  Literal Apply(const Type& source, const Literal& value) const;
  // A result as people read it: "2024-03" for a month.
  std::string Describe(const Type& source, const Literal& result) const;

  bool operator==(const Transform&) const = default;
};

// The 32-bit Murmur3 hash that buckets are taken from.
int32_t BucketHash(const Type& type, const Literal& value);

}  // namespace meltrun::iceberg
