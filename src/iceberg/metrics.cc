#include "iceberg/metrics.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include "base/bytes.h"
#include "base/text.h"
#include "iceberg/values.h"

namespace meltrun::iceberg {
namespace {

// The UTF-8 of the next code point after `encoded`, which is one code point. Empty after the last.
std::string NextCodePoint(std::string_view encoded) {
  uint32_t point = Unsigned(encoded)[0] & (encoded.size() == 1 ? 0x7fU : 0xffU >> (encoded.size() + 1));
  for (size_t i = 1; i < encoded.size(); ++i) point = point << 6U | (Unsigned(encoded)[i] & 0x3fU);
  point = point == 0xd7ff ? 0xe000 : point + 1;  // Surrogates are not code points.
  if (point > 0x10ffff) return "";
  if (point < 0x80) return {static_cast<char>(point)};
  std::string next(point < 0x800 ? 2 : point < 0x10000 ? 3 : 4, '\0');
  for (size_t i = next.size() - 1; i > 0; --i, point >>= 6U) next[i] = static_cast<char>(0x80U | (point & 0x3fU));
  next[0] = static_cast<char>(0xff00U >> next.size() | point);
  return next;
}

std::string_view Prefix(const Type& type, std::string_view value, size_t length) {
  return type.id == TypeId::kString ? FirstCodePoints(value, length) : value.substr(0, length);
}

// A value of at most `length` that is not below `value`, if there is one.
std::optional<std::string> ShortUpperBound(const Type& type, const std::string& value, size_t length) {
  if (Prefix(type, value, length).size() == value.size()) return value;
  for (; length > 0; --length) {
    const std::string kept(Prefix(type, value, length - 1));
    const std::string_view last = Prefix(type, value, length).substr(kept.size());
    if (type.id == TypeId::kString) {
      if (const std::string next = NextCodePoint(last); !next.empty()) return kept + next;
    } else if (Unsigned(last)[0] != 0xff) {
      return kept + static_cast<char>(last[0] + 1);
    }
  }
  return std::nullopt;
}

}  // namespace

MetricsMode MetricsMode::Parse(const std::string& property, std::string_view value) {
  const std::string text = absl::AsciiStrToLower(value);
  if (text == "none" || text == "counts") return {text == "counts", 0};
  if (text == "full") return {};
  constexpr std::string_view kTruncate = "truncate(";
  if (size_t length = 0; text.starts_with(kTruncate) && text.ends_with(')') &&
                         absl::SimpleAtoi(text.substr(kTruncate.size(), text.size() - kTruncate.size() - 1), &length)) {
    return {true, length};
  }
  throw Error(fmt::format("the table property {} is \"{}\"", property, text),
              "It must be none, counts, truncate(N) or full.");
}

ColumnMetrics MetricsMode::Apply(const Type& type, ColumnMetrics metrics) const {
  if (!counts) return {.bytes = metrics.bytes};
  if (bound_length == 0) metrics.lower = metrics.upper = std::nullopt;
  if (type.id != TypeId::kString && type.id != TypeId::kBinary) return metrics;
  if (metrics.lower) metrics.lower = std::string(Prefix(type, *metrics.lower, bound_length));
  if (metrics.upper) metrics.upper = ShortUpperBound(type, *metrics.upper, bound_length);
  return metrics;
}

std::map<int, MetricsMode> MetricsModes(const TableMetadata& table, const std::vector<int>& sorted_ids) {
  const std::string prefix = "write.metadata.metrics.";
  const int64_t inferred_max = table.IntegerProperty(prefix + "max-inferred-column-defaults", 100);
  std::map<int, MetricsMode> modes;
  for (const FieldPath& path : PrimitivePaths(table.schema().row)) {
    const std::string own = prefix + "column." + path.name;
    const bool inferred = std::ssize(modes) < inferred_max;
    const std::string property = table.properties.contains(own) ? own : prefix + "default";
    modes[path.field->id] = MetricsMode::Parse(property, table.Property(property, inferred ? "truncate(16)" : "none"));
    if (property == own || !std::ranges::contains(sorted_ids, path.field->id)) continue;
    modes[path.field->id] = {true, std::max<size_t>(256, modes[path.field->id].bound_length)};
  }
  return modes;
}

int64_t CountNans(const arrow::Array& column) {
  int64_t count = 0;
  const auto count_in = [&](const auto* values) {
    for (int64_t row = 0; row < column.length(); ++row) count += std::isnan(values[row]) && column.IsValid(row) ? 1 : 0;
  };
  if (column.type_id() == arrow::Type::FLOAT) count_in(column.data()->GetValues<float>(1));
  if (column.type_id() == arrow::Type::DOUBLE) count_in(column.data()->GetValues<double>(1));
  return count;
}

ColumnMetrics Measure(const Type& type, const arrow::Array& column) {
  ColumnMetrics metrics{.values = column.length(), .nulls = column.null_count()};
  if (type.is_floating()) metrics.nans = 0;
  if (metrics.nulls == metrics.values || type.id == TypeId::kVariant) return metrics;
  VisitValues(column, [&]<class Stored>(const Stored&, auto value_at) {
    std::optional<decltype(value_at(0))> lowest;
    auto highest = lowest;
    for (int64_t row = 0; row < column.length(); ++row) {
      if (column.IsNull(row)) continue;
      const auto value = value_at(row);
      if constexpr (std::is_same_v<Stored, double>) {
        *metrics.nans += std::isnan(value) ? 1 : 0;
        if (std::isnan(value)) continue;
      }
      // Among bounds, -0.0 is below 0.0.
      if (!lowest || std::is_lt(std::strong_order(value, *lowest))) lowest = value;
      if (!highest || std::is_gt(std::strong_order(value, *highest))) highest = value;
    }
    if (lowest) metrics.lower = ToBytes(type, Stored(*lowest));
    if (highest) metrics.upper = ToBytes(type, Stored(*highest));
  });
  return metrics;
}

ColumnMetrics Merge(const Type& type, const ColumnMetrics& a, const ColumnMetrics& b) {
  const auto sum = [&](std::optional<int64_t> ColumnMetrics::* count) {
    const auto& x = a.*count;
    const auto& y = b.*count;
    return x && y ? std::optional(*x + *y) : std::nullopt;
  };
  const auto outer = [&](std::optional<std::string> ColumnMetrics::* bound, bool lowest) -> std::optional<std::string> {
    const auto& x = a.*bound;
    const auto& y = b.*bound;
    if (a.values && a.values == a.nulls) return y;
    if (b.values && b.values == b.nulls) return x;
    if (!x || !y) return std::nullopt;
    return std::is_lt(Compare(FromBytes(type, *x), FromBytes(type, *y))) == lowest ? x : y;
  };
  return {sum(&ColumnMetrics::bytes), sum(&ColumnMetrics::values),        sum(&ColumnMetrics::nulls),
          sum(&ColumnMetrics::nans),  outer(&ColumnMetrics::lower, true), outer(&ColumnMetrics::upper, false)};
}

}  // namespace meltrun::iceberg
