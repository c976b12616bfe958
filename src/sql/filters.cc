#include "sql/filters.h"

#include <duckdb/planner/filter/conjunction_filter.hpp>
#include <duckdb/planner/filter/constant_filter.hpp>
#include <duckdb/planner/filter/in_filter.hpp>
#include <duckdb/planner/filter/optional_filter.hpp>
#include <duckdb/planner/filter/struct_filter.hpp>

namespace meltrun::sql {
namespace {

using iceberg::Literal;
using iceberg::Predicate;
using Kind = duckdb::TableFilterType;
using Op = Predicate::Op;

// Null if the value has no exact counterpart.
Literal ToLiteral(const duckdb::Value& value, const iceberg::Type& type) {
  using enum iceberg::TypeId;
  if (value.IsNull()) return {};
  switch (type.id) {
    case kFloat:
    case kDouble: return value.GetValue<double>();
    case kDate: return int64_t{value.GetValueUnsafe<int32_t>()};
    case kTime:
    case kTimestamp:
    case kTimestampTz:
    case kTimestampNs: return value.GetValueUnsafe<int64_t>();
    case kString:
    case kFixed:
    case kBinary: return duckdb::StringValue::Get(value);
    case kBoolean:
    case kInt:
    case kLong:
    case kDecimal:
    case kUuid: return iceberg::FromText(type, value.ToString()).value_or(Literal());
    default: return {};  // DuckDB keeps a timestamp with a zone in microseconds only.
  }
}

Translation Comparison(Op op, const iceberg::Field& column, const duckdb::vector<duckdb::Value>& values) {
  Predicate predicate{op, column.id};
  for (const duckdb::Value& value : values) predicate.values.push_back(ToLiteral(value, column.type));
  if (values.empty() || std::ranges::any_of(predicate.values, iceberg::IsNull)) return {};
  return {predicate, true};
}

Translation Constant(const duckdb::ConstantFilter& filter, const iceberg::Field& column) {
  using duckdb::ExpressionType;
  static const std::map<ExpressionType, Op> kOps = {
      {ExpressionType::COMPARE_EQUAL, Op::kIn},
      {ExpressionType::COMPARE_NOTEQUAL, Op::kNotIn},
      {ExpressionType::COMPARE_LESSTHAN, Op::kLess},
      {ExpressionType::COMPARE_LESSTHANOREQUALTO, Op::kLessOrEqual},
      {ExpressionType::COMPARE_GREATERTHAN, Op::kGreater},
      {ExpressionType::COMPARE_GREATERTHANOREQUALTO, Op::kGreaterOrEqual},
  };
  const auto op = kOps.find(filter.comparison_type);
  return op == kOps.end() ? Translation() : Comparison(op->second, column, {filter.constant});
}

Translation Joined(Op op, const duckdb::ConjunctionFilter& filter, const iceberg::Field& column) {
  std::vector<Predicate> operands;
  bool suffices = true;
  for (const auto& child : filter.child_filters) {
    Translation own = Translate(*child, column);
    operands.push_back(std::move(own.predicate));
    suffices = suffices && own.suffices;
  }
  return {Predicate::Join(op, std::move(operands)), suffices};
}

}  // namespace

Translation Translate(const duckdb::TableFilter& filter, const iceberg::Field& column) {
  if (column.type.id == iceberg::TypeId::kVariant) return {};
  switch (filter.filter_type) {
    case Kind::CONSTANT_COMPARISON: return Constant(filter.Cast<duckdb::ConstantFilter>(), column);
    case Kind::IN_FILTER: return Comparison(Op::kIn, column, filter.Cast<duckdb::InFilter>().values);
    case Kind::IS_NULL: return {{Op::kIsNull, column.id}, true};
    case Kind::IS_NOT_NULL: return {{Op::kNotNull, column.id}, true};
    case Kind::CONJUNCTION_AND: return Joined(Op::kAnd, filter.Cast<duckdb::ConjunctionAndFilter>(), column);
    case Kind::CONJUNCTION_OR: return Joined(Op::kOr, filter.Cast<duckdb::ConjunctionOrFilter>(), column);
    case Kind::STRUCT_EXTRACT: {
      const auto& member = filter.Cast<duckdb::StructFilter>();
      return Translate(*member.child_filter, column.type.fields.at(member.child_idx));
    }
    case Kind::OPTIONAL_FILTER: {  // A hint, which an operator above the scan enforces.
      const auto& child = filter.Cast<duckdb::OptionalFilter>().child_filter;
      return {child ? Translate(*child, column).predicate : Predicate(), true};
    }
    default: return {};
  }
}

void AddConditions(const duckdb::TableFilter& filter, const duckdb::Expression& column,
                   duckdb::vector<duckdb::unique_ptr<duckdb::Expression>>& conditions) {
  if (filter.filter_type == Kind::CONJUNCTION_AND) {
    for (const auto& child : filter.Cast<duckdb::ConjunctionAndFilter>().child_filters)
      AddConditions(*child, column, conditions);
  } else if (filter.filter_type != Kind::OPTIONAL_FILTER) {
    conditions.push_back(filter.ToExpression(column));
  }
}

}  // namespace meltrun::sql
