#include "transform/where.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <deque>

#include "base/error.h"

namespace meltrun::ingest {
namespace {

void NumberFields(iceberg::Type& type, int& last_id) {
  for (iceberg::Field& field : type.fields) {
    field.id = ++last_id;
    NumberFields(field.type, last_id);
  }
}

}  // namespace

WhereFilter::WhereFilter(const std::string& condition, const RowSchema& input) : RowFilter(input), row_(input.row) {
  int last_id = 0;
  NumberFields(row_, last_id);
  At("where", [&] {
    try {
      predicate_ = ParseSimple(condition, input);
    } catch (const Error&) {
      expression_ = std::make_unique<const sql::Expression>(condition, std::bind_front(&RowSchema::FindTyped, &input));
      const iceberg::Type& type = expression_->type();
      if (type.id != iceberg::TypeId::kBoolean && type.id != iceberg::TypeId::kUnknown)
        throw Error::Usage(fmt::format("the condition is of type {}, and not true or false", ToString(type)));
    }
  });
}

void WhereFilter::Choose(const arrow::RecordBatch& rows, std::span<const uint64_t>, std::span<uint8_t> kept) const {
  if (!expression_) return predicate_.Evaluate(row_, rows, kept);
  const ArrayPtr results = At("the condition cannot be evaluated", [&] { return expression_->Evaluate(rows); });
  for (int64_t row = 0; row < results->length(); ++row)
    kept[row] &= results->IsValid(row) && As<arrow::BooleanArray>(*results).Value(row) ? 1 : 0;
}

iceberg::Predicate WhereFilter::ParseSimple(const std::string& condition, const RowSchema& input) const {
  // An untyped field holds only nulls, as does any member of it, and null compares with a literal of any type.
  std::deque<iceberg::Field> untyped;
  const auto resolve = [&](const std::string& dotted_name) {
    std::vector<std::string> names;
    for (const std::string_view name : absl::StrSplit(dotted_name, '.')) {
      names.emplace_back(name);
      if (!input.is_untyped(names)) continue;
      iceberg::FieldPath path = PathNamed(row_, absl::StrJoin(names, "."));
      path.field = &untyped.emplace_back(path.field->id);
      return path;
    }
    return PathNamed(row_, dotted_name);
  };
  return iceberg::ParsePredicate(condition, resolve);
}

std::vector<std::string> WhereFilter::ColumnsIn(const std::string& condition) {
  if (condition.empty()) return {};
  std::exception_ptr not_sql;
  try {
    return sql::Expression::ColumnsIn(condition);
  } catch (const Error&) {
    not_sql = std::current_exception();
  }
  // A simple condition may have names in backticks, and names that SQL reserves.
  std::vector<std::string> names;
  const iceberg::Field anything;
  try {
    iceberg::ParsePredicate(condition, [&](const std::string& name) {
      return iceberg::FieldPath{&anything, {}, names.emplace_back(name)};
    });
  } catch (const Error&) {
    std::rethrow_exception(not_sql);
  }
  return names;
}

}  // namespace meltrun::ingest
