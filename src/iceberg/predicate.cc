#include "iceberg/predicate.h"

#include <algorithm>

#include "base/error.h"
#include "iceberg/arrow_types.h"
#include "iceberg/values.h"

namespace meltrun::iceberg {
namespace {

using Op = Predicate::Op;

// `value_at` reads a row's value in a form that the predicate keeps as a Stored.
template <class Stored, class ValueAt>
void EvaluateLeaf(const Predicate& leaf, std::span<uint8_t> matches, ValueAt value_at) {
  using T = decltype(value_at(0));
  std::vector<T> constants;
  for (const Literal& value : leaf.values) constants.emplace_back(std::get<Stored>(value));
  const ValueLess less;
  std::ranges::sort(constants, less);
  const bool negated = (static_cast<unsigned>(leaf.op) & 1U) != 0;
  const auto keep = [=](auto holds) {
    for (size_t row = 0; row < matches.size(); ++row) matches[row] &= holds(value_at(row)) != negated ? 1 : 0;
  };
  const T first = constants[0];
  switch (negated ? leaf.Negated().op : leaf.op) {
    case Op::kLess: return keep([=](T value) { return less(value, first); });
    case Op::kGreater: return keep([=](T value) { return less(first, value); });
    case Op::kIn:
      if (constants.size() == 1 && !std::is_same_v<T, double>) return keep([=](T value) { return value == first; });
      return keep([&](T value) { return std::ranges::binary_search(constants, value, less); });
    default:
      if constexpr (std::is_same_v<T, std::string_view>) return keep([=](T value) { return value.starts_with(first); });
      Invariant(false);
  }
}

void ClearWhere(bool is_null, const arrow::Array& column, std::span<uint8_t> matches) {
  if (is_null && column.null_count() == 0) return;
  for (int64_t row = 0; row < column.length(); ++row) matches[row] &= column.IsNull(row) != is_null ? 1 : 0;
}

void EvaluateComparison(const Predicate& leaf, const arrow::Array& column, std::span<uint8_t> matches) {
  ClearWhere(/*is_null=*/true, column, matches);
  if (column.null_count() == column.length()) return;
  if (column.type_id() != arrow::Type::DICTIONARY) {
    return VisitValues(
        column, [&]<class Stored>(const Stored&, auto value_at) { EvaluateLeaf<Stored>(leaf, matches, value_at); });
  }
  const arrow::Array& strings = *As<arrow::DictionaryArray>(column).dictionary();
  const auto* indexes = column.data()->GetValues<int32_t>(1);
  // The index of a null may be anything.
  const auto index_at = [=, last = static_cast<uint32_t>(strings.length() - 1)](size_t row) {
    return std::min<uint32_t>(indexes[row], last);
  };
  if (strings.length() > column.length()) {
    return EvaluateLeaf<std::string>(
        leaf, matches, [&](size_t row) { return As<arrow::BinaryArray>(strings).GetView(index_at(row)); });
  }
  std::vector<uint8_t> holds(strings.length(), 1);
  EvaluateComparison(leaf, strings, holds);
  const uint8_t* verdicts = holds.data();
  for (size_t row = 0; row < matches.size(); ++row) matches[row] &= verdicts[index_at(row)];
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
  const ArrayPtr column = ColumnAt(batch, PathOf(row, field_id));
  if (op == Op::kIsNull || op == Op::kNotNull) return ClearWhere(op == Op::kNotNull, *column, matches);
  EvaluateComparison(*this, *column, matches);
}

}  // namespace meltrun::iceberg
