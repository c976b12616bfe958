#include "iceberg/predicate.h"

#include <algorithm>

#include "base/error.h"
#include "iceberg/arrow_types.h"

namespace meltrun::iceberg {
namespace {

using Op = Predicate::Op;

template <class T>
std::weak_ordering Order(T a, T b) {
  if constexpr (std::is_same_v<T, double>) {
    return Compare(a, b);
  } else {
    return a <=> b;
  }
}

// `value_at` reads a row's value as a T, which the predicate keeps as a Stored.
template <class Stored, class T = Stored>
void EvaluateLeaf(const Predicate& leaf, const arrow::Array& column, std::span<uint8_t> matches, auto value_at) {
  std::vector<T> constants;
  for (const Literal& value : leaf.values) constants.emplace_back(std::get<Stored>(value));
  const auto less = [](T a, T b) { return std::is_lt(Order(a, b)); };
  std::ranges::sort(constants, less);
  const auto keep = [&](auto holds) {
    for (int64_t row = 0; row < column.length(); ++row) {
      matches[row] = matches[row] != 0 && column.IsValid(row) && holds(T{value_at(row)});
    }
  };
  const bool negated = (static_cast<unsigned>(leaf.op) & 1U) != 0;
  switch (negated ? leaf.Negated().op : leaf.op) {
    case Op::kLess: return keep([&](T value) { return less(value, constants[0]) != negated; });
    case Op::kGreater: return keep([&](T value) { return less(constants[0], value) != negated; });
    case Op::kIn: return keep([&](T value) { return std::ranges::binary_search(constants, value, less) != negated; });
    default:
      if constexpr (std::is_same_v<T, std::string_view>) {
        return keep([&](T value) { return value.starts_with(constants[0]) != negated; });
      }
      Invariant(false);
  }
}

void EvaluateComparison(const Predicate& leaf, const Type& type, const arrow::Array& column,
                        std::span<uint8_t> matches) {
  const auto numbers = [&]<class T>(T) {
    return [values = column.data()->GetValues<T>(1)](int64_t row) { return values[row]; };
  };
  switch (type.id) {
    case TypeId::kBoolean:
      return EvaluateLeaf<bool, int>(leaf, column, matches,
                                     [&](int64_t row) { return As<arrow::BooleanArray>(column).Value(row); });
    case TypeId::kInt:
    case TypeId::kDate: return EvaluateLeaf<int64_t>(leaf, column, matches, numbers(int32_t{}));
    case TypeId::kFloat: return EvaluateLeaf<double>(leaf, column, matches, numbers(float{}));
    case TypeId::kDouble: return EvaluateLeaf<double>(leaf, column, matches, numbers(double{}));
    case TypeId::kDecimal:
      return EvaluateLeaf<Int128>(leaf, column, matches, [&](int64_t row) { return DecimalAt(column, row); });
    case TypeId::kString:
    case TypeId::kUuid:
    case TypeId::kFixed:
    case TypeId::kBinary:
      return EvaluateLeaf<std::string, std::string_view>(leaf, column, matches,
                                                         [&](int64_t row) { return BytesAt(column, row); });
    default: return EvaluateLeaf<int64_t>(leaf, column, matches, numbers(int64_t{}));
  }
}

}  // namespace

Predicate Predicate::Join(Op op, std::vector<Predicate> operands) {
  const Op neutral = op == Op::kAnd ? Op::kTrue : Op::kFalse;
  const Op decisive = op == Op::kAnd ? Op::kFalse : Op::kTrue;
  if (std::ranges::contains(operands, decisive, &Predicate::op)) return {decisive};
  std::erase_if(operands, [&](const Predicate& operand) { return operand.op == neutral; });
  if (operands.empty()) return {neutral};
  return operands.size() == 1 ? std::move(operands[0]) : Predicate{.op = op, .operands = std::move(operands)};
}

Predicate Predicate::Negated() const {
  Predicate negated{static_cast<Op>(static_cast<unsigned>(op) ^ 1U), field_id, values};
  for (const Predicate& operand : operands) negated.operands.push_back(operand.Negated());
  return negated;
}

std::vector<int> Predicate::FieldIds() const {
  std::vector<int> ids;
  if (field_id != kNoFieldId) ids.push_back(field_id);
  for (const Predicate& operand : operands) ids.append_range(operand.FieldIds());
  return ids;
}

void Predicate::Evaluate(const Type& row, const arrow::RecordBatch& batch, std::span<uint8_t> matches) const {
  if (op == Op::kTrue || op == Op::kAnd) {
    for (const Predicate& operand : operands) operand.Evaluate(row, batch, matches);
    return;
  }
  if (op == Op::kFalse || op == Op::kOr) {
    std::vector<uint8_t> any(matches.size());
    for (const Predicate& operand : operands) {
      std::vector<uint8_t> own(matches.begin(), matches.end());
      operand.Evaluate(row, batch, own);
      std::ranges::transform(any, own, any.begin(), std::bit_or<>());
    }
    std::ranges::copy(any, matches.begin());
    return;
  }
  const FieldPath path = PathOf(row, field_id);
  const ArrayPtr column = ColumnAt(batch, path);
  if (op != Op::kIsNull && op != Op::kNotNull) return EvaluateComparison(*this, path.field->type, *column, matches);
  for (int64_t i = 0; i < column->length(); ++i)
    matches[i] = matches[i] != 0 && column->IsNull(i) == (op == Op::kIsNull);
}

}  // namespace meltrun::iceberg
