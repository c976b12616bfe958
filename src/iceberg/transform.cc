#include "iceberg/transform.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <array>
#include <bit>

#include "base/bytes.h"
#include "base/datetime.h"
#include "base/text.h"

namespace meltrun::iceberg {
namespace {

using Kind = Transform::Kind;

constexpr std::array<std::string_view, 8> kTransformNames = {"identity", "bucket", "truncate", "year",
                                                             "month",    "day",    "hour",     "void"};
constexpr absl::CivilMonth kEpochMonth(1970, 1);

bool TakesWidth(Kind kind) { return kind == Kind::kBucket || kind == Kind::kTruncate; }

int32_t Murmur3(std::string_view bytes) {
  const auto scramble = [](uint32_t block) { return std::rotl(block * 0xcc9e2d51, 15) * 0x1b873593; };
  const auto length = static_cast<uint32_t>(bytes.size());
  uint32_t hash = 0;
  for (; bytes.size() >= 4; bytes.remove_prefix(4)) {
    hash = std::rotl(hash ^ scramble(LoadLittle<uint32_t>(bytes)), 13) * 5 + 0xe6546b64;
  }
  uint32_t tail = 0;
  for (size_t i = 0; i < bytes.size(); ++i) tail |= uint32_t{Unsigned(bytes)[i]} << (8 * i);
  hash ^= scramble(tail) ^ length;
  hash = (hash ^ hash >> 16U) * 0x85ebca6b;
  hash = (hash ^ hash >> 13U) * 0xc2b2ae35;
  return static_cast<int32_t>(hash ^ hash >> 16U);
}

Literal Truncate(const Type& type, const Literal& value, int width) {
  if (const auto* bytes = std::get_if<std::string>(&value)) {
    return type.id == TypeId::kString ? std::string(FirstCodePoints(*bytes, width)) : bytes->substr(0, width);
  }
  if (const auto* unscaled = std::get_if<Int128>(&value)) return FloorDivide(*unscaled, width) * width;
  // The lowest values wrap around, as they do in every other implementation.
  const Int128 floor = FloorDivide<Int128>(std::get<int64_t>(value), width) * width;
  return type.id == TypeId::kInt ? static_cast<int32_t>(floor) : static_cast<int64_t>(floor);
}

int64_t SinceEpoch(Kind period, int64_t value, int64_t unit) {
  if (period == Kind::kHour) return std::clamp<int64_t>(FloorDivide(value, kHour / unit), INT32_MIN, INT32_MAX);
  const int64_t days = FloorDivide(value, kDay / unit);
  if (period == Kind::kDay) return days;
  const int64_t months = absl::CivilMonth(kEpochDay + days) - kEpochMonth;
  return period == Kind::kMonth ? months : FloorDivide(months, 12);
}

}  // namespace

int32_t BucketHash(const Type& type, const Literal& value) {
  const auto* integer = std::get_if<int64_t>(&value);
  if (integer == nullptr) return Murmur3(ToBytes(type, value));
  return Murmur3(LittleBytes(type.time_unit() == 1 ? FloorDivide(*integer, kMicrosecond) : *integer));
}

Transform Transform::Parse(std::string_view text) {
  const std::string name = absl::AsciiStrToLower(text.substr(0, text.find('[')));
  Transform transform{static_cast<Kind>(std::ranges::find(kTransformNames, name) - kTransformNames.begin())};
  const std::string_view rest = text.substr(name.size());
  const bool has_width =
      rest.ends_with(']') && absl::SimpleAtoi(rest.substr(1, rest.size() - 2), &transform.width) && transform.width > 0;
  if (transform.kind != Kind::kUnknown && (TakesWidth(transform.kind) ? has_width : rest.empty())) return transform;
  return {.kind = Kind::kUnknown, .unknown_name = std::string(text)};
}

std::string Transform::ToString() const {
  if (kind == Kind::kUnknown) return unknown_name;
  const std::string_view name = kTransformNames[static_cast<size_t>(kind)];
  return TakesWidth(kind) ? fmt::format("{}[{}]", name, width) : std::string(name);
}

bool Transform::Accepts(const Type& source) const {
  using enum TypeId;
  if (!source.is_comparable() || source.id == kOpaque || source.id == kUnknown) return kind == Kind::kVoid;
  switch (kind) {
    case Kind::kIdentity:
    case Kind::kVoid: return true;
    case Kind::kBucket: return source.id != kBoolean && !source.is_floating();
    case Kind::kTruncate: return std::ranges::contains(std::array{kInt, kLong, kDecimal, kString, kBinary}, source.id);
    case Kind::kHour: return source.is_timestamp();
    case Kind::kUnknown: return false;
    default: return source.is_timestamp() || source.id == kDate;
  }
}

Type Transform::ResultType(const Type& source) const {
  switch (kind) {
    case Kind::kIdentity:
    case Kind::kTruncate:
    case Kind::kVoid: return source;
    case Kind::kDay: return {TypeId::kDate};
    case Kind::kUnknown: return {TypeId::kString};
    default: return {TypeId::kInt};
  }
}

Literal Transform::Apply(const Type& source, const Literal& value) const {
  Invariant(kind != Kind::kUnknown);
  if (IsNull(value) || kind == Kind::kVoid) return {};
  if (kind == Kind::kIdentity) return value;
  if (kind == Kind::kBucket) return int64_t{(BucketHash(source, value) & INT32_MAX) % width};
  if (kind == Kind::kTruncate) return Truncate(source, value, width);
  return SinceEpoch(kind, std::get<int64_t>(value), source.time_unit());
}

std::string Transform::Describe(const Type& source, const Literal& result) const {
  if (const auto* count = std::get_if<int64_t>(&result)) {
    if (kind == Kind::kYear) return std::to_string(1970 + *count);
    if (kind == Kind::kMonth) return absl::FormatCivilTime(kEpochMonth + *count);
    if (kind == Kind::kHour)
      return fmt::format("{}-{:02}", FormatDate(FloorDivide(*count, 24)), (*count % 24 + 24) % 24);
  }
  return ToText(ResultType(source), result);
}

}  // namespace meltrun::iceberg
