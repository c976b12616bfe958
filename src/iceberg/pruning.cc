#include "iceberg/pruning.h"

#include <algorithm>

namespace meltrun::iceberg {
namespace {

using Op = Predicate::Op;
using Kind = Transform::Kind;

Literal Bound(const Type& type, const std::optional<std::string>& bytes) {
  const Literal bound = bytes ? FromBytes(type, *bytes) : Literal();
  return IsNan(bound) ? Literal() : bound;
}

// Iceberg's Java library orders UUIDs as signed numbers when it merges bounds, so those of a UUID may be wrong.
Range FromMerged(const Type& type, Range range) {
  if (type.id == TypeId::kUuid) range.lower = range.upper = {};
  return range;
}

// Like Below, it is false when either side is unknown.
bool AtMost(const Literal& a, const Literal& b) { return !IsNull(a) && !IsNull(b) && std::is_lteq(Compare(a, b)); }

bool StartsWith(const Literal& bound, const Literal& prefix) {
  return !IsNull(bound) && std::get<std::string>(bound).starts_with(std::get<std::string>(prefix));
}

bool SomeValueMayMatch(const Predicate& leaf, const Range& range) {
  const Literal& lower = range.lower;
  const Literal& upper = range.upper;
  const Literal& constant = leaf.values[0];
  const auto any = [&](auto holds) { return std::ranges::any_of(leaf.values, holds); };
  switch (leaf.op) {
    case Op::kLess: return !AtMost(constant, lower);
    case Op::kLessOrEqual: return !Below(constant, lower);
    case Op::kGreater: return !AtMost(upper, constant);
    case Op::kGreaterOrEqual: return !Below(upper, constant);
    case Op::kIn:
      return any([&](const Literal& value) {
        return !Below(value, lower) && !Below(upper, value) && (!range.may_hold || range.may_hold(value));
      });
    case Op::kNotIn: return !any([&](const Literal& value) { return AtMost(value, lower) && AtMost(upper, value); });
    case Op::kStartsWith: return !Below(upper, constant) && (!Below(constant, lower) || StartsWith(lower, constant));
    default: return !StartsWith(lower, constant) || !StartsWith(upper, constant);
  }
}

Predicate OnOrderedField(const Predicate& leaf, const PartitionField& field, const Type& source) {
  const bool at_most = leaf.op == Op::kLess || leaf.op == Op::kLessOrEqual;
  Literal edge = leaf.values[0];
  if (auto* integer = std::get_if<int64_t>(&edge)) {
    if (leaf.op == Op::kLess && *integer > INT64_MIN) --*integer;
    if (leaf.op == Op::kGreater && *integer < INT64_MAX) ++*integer;
  }
  const Literal image = field.transform.Apply(source, edge);
  Predicate projected{at_most ? Op::kLessOrEqual : Op::kGreaterOrEqual, field.id, {image}};
  if (field.transform.kind != Kind::kTruncate || !std::holds_alternative<int64_t>(edge)) return projected;
  // Truncating the lowest integers wraps around to the highest.
  if (Below(edge, image)) return {Op::kTrue};
  if (!at_most) return projected;
  const int64_t wrapped = (source.id == TypeId::kInt ? INT32_MAX : INT64_MAX) - field.transform.width;
  return Predicate::Join(Op::kOr, {projected, {Op::kGreater, field.id, {wrapped}}});
}

Predicate OnField(const Predicate& leaf, const PartitionField& field, const Type& source) {
  const Transform& transform = field.transform;
  if (transform.kind == Kind::kVoid || !transform.Accepts(source)) return {Op::kTrue};
  Predicate projected{leaf.op, field.id, leaf.values};
  if (transform.kind == Kind::kIdentity) return projected;
  switch (leaf.op) {
    case Op::kIsNull:
    case Op::kNotNull:
    case Op::kIn: break;
    case Op::kStartsWith:
      if (transform.kind != Kind::kTruncate) return {Op::kTrue};
      break;
    case Op::kNotIn:
    case Op::kNotStartsWith: return {Op::kTrue};
    default: return transform.keeps_order() ? OnOrderedField(leaf, field, source) : Predicate{Op::kTrue};
  }
  for (Literal& value : projected.values) value = transform.Apply(source, value);
  return projected;
}

}  // namespace

Range Range::Of(const Literal& value) {
  return {IsNull(value), IsNan(value), !IsNull(value) && !IsNan(value), value, value};
}

Range Range::Of(const Type& type, const ColumnMetrics& metrics) {
  const bool all_null = metrics.values && metrics.values == metrics.nulls;
  const bool only_nans =
      type.is_floating() && metrics.nans && metrics.nulls && metrics.values == *metrics.nans + *metrics.nulls;
  return {metrics.nulls != 0, type.is_floating() && !all_null && metrics.nans != 0, !all_null && !only_nans,
          Bound(type, metrics.lower), Bound(type, metrics.upper)};
}

Range Range::Of(const Type& type, const PartitionSummary& summary) {
  return FromMerged(type, {summary.contains_null, type.is_floating() && summary.contains_nan.value_or(true), true,
                           Bound(type, summary.lower), Bound(type, summary.upper)});
}

Range Range::Of(const Field& field, const DataFile& file) {
  const Range range = Of(field.type, file.metrics.Of(field.id));
  const bool is_one_row_group = file.format == "PARQUET" && file.split_offsets.size() == 1;
  return is_one_row_group ? range : FromMerged(field.type, range);
}

bool Range::MayOverlap(const Range& other) const {
  if ((may_be_null && other.may_be_null) || (may_be_nan && other.may_be_nan)) return true;
  return may_have_value && other.may_have_value && !Below(upper, other.lower) && !Below(other.upper, lower);
}

bool MayMatch(const Predicate& predicate, const std::function<Range(int)>& range_of) {
  const auto may_match = [&](const Predicate& operand) { return MayMatch(operand, range_of); };
  if (predicate.op == Op::kTrue || predicate.op == Op::kAnd) return std::ranges::all_of(predicate.operands, may_match);
  if (predicate.op == Op::kFalse || predicate.op == Op::kOr) return std::ranges::any_of(predicate.operands, may_match);
  const Range range = range_of(predicate.field_id);
  if (predicate.op == Op::kIsNull) return range.may_be_null;
  if (predicate.op == Op::kNotNull) return range.may_have_value || range.may_be_nan;
  const Literal nan = std::numeric_limits<double>::quiet_NaN();
  const bool on_floats = std::holds_alternative<double>(predicate.values[0]);
  return (range.may_have_value && SomeValueMayMatch(predicate, range)) ||
         (range.may_be_nan && on_floats && SomeValueMayMatch(predicate, Range::Of(nan)));
}

Predicate OnPartitions(const Predicate& predicate, const PartitionSpec& spec, const Type& row) {
  if (predicate.op == Op::kTrue || predicate.op == Op::kFalse) return predicate;
  std::vector<Predicate> parts;
  for (const Predicate& operand : predicate.operands) parts.push_back(OnPartitions(operand, spec, row));
  for (const PartitionField& field : spec.fields) {
    if (predicate.operands.empty() && field.source_id == predicate.field_id) {
      parts.push_back(OnField(predicate, field, PathOf(row, field.source_id).field->type));
    }
  }
  return Predicate::Join(predicate.op == Op::kOr ? Op::kOr : Op::kAnd, std::move(parts));
}

}  // namespace meltrun::iceberg
