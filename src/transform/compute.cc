#include "transform/compute.h"

#include <absl/strings/ascii.h>

#include "base/flags.h"
#include "base/text.h"
#include "iceberg/arrow_types.h"
#include "iceberg/projection.h"

namespace meltrun::ingest {

ComputedColumn ComputedColumn::Parse(const std::string& text) {
  const size_t equals = text.find('=');
  const std::string name(Unquoted(absl::StripAsciiWhitespace(std::string_view(text).substr(0, equals))));
  if (equals == std::string::npos || name.empty() || name.contains('.'))
    throw Error::Usage(fmt::format("\"{}\" is not NAME=EXPRESSION", Excerpt(text)),
                       R"(Write it like "total=price * quantity".)");
  const std::string expression = text.substr(equals + 1);
  return {name, expression, At(name, [&] { return sql::Expression::ColumnsIn(expression); })};
}

ComputeColumn::ComputeColumn(const ComputedColumn& column, bool identifies, RowSchema& schema)
    : input_(schema.row),
      expression_(At("--compute " + column.name,
                     [&] {
                       return std::make_unique<const sql::Expression>(column.expression,
                                                                      std::bind_front(&RowSchema::FindTyped, &schema));
                     })),
      computes_old_keys_(identifies || schema.key.empty()) {
  for (const std::string& name : column.reads) {
    const iceberg::Field* whole = input_.Child(name);
    const std::string input =
        (whole != nullptr ? *whole : *PathNamed(input_, name.substr(0, name.find('.'))).field).name;
    const bool is_key = std::ranges::contains(schema.key, input);
    reads_key_ |= is_key;
    if (!is_key) inputs_.insert(input);
  }
  field_ = schema.SetColumn(column.name, expression_->type());
}

ArrayPtr ComputeColumn::Evaluate(const arrow::RecordBatch& rows) const try {
  const ArrayPtr values = expression_->Evaluate(rows);
  if (values->type_id() == arrow::Type::NA) return Unwrap(arrow::MakeArrayOfNull(field_->type(), rows.num_rows()));
  return Unwrap(values->View(field_->type()));
} catch (const Error& error) {
  throw error.WithReason(fmt::format("column {} cannot be computed: {}", field_->name(), error.reason()))
      .With(Remedy::Advice("To get a null in place of an error, write try(...) around the expression."));
}

std::vector<table::ChangeBatch::Unchanged> ComputeColumn::UnchangedRows(const table::ChangeBatch& changes) const {
  std::map<int32_t, std::pair<table::ChangeBatch::Unchanged, size_t>> marks;  // With the number of marked inputs.
  for (const auto& [column, own] : changes.unchanged) {
    if (!inputs_.contains(column)) continue;
    for (const table::ChangeBatch::Unchanged& mark : own) ++marks.try_emplace(mark.row, mark, 0).first->second.second;
  }
  for (const auto [old_key, row] : changes.steps) {
    if (!reads_key_ || marks.empty()) break;
    if (const auto mark = marks.find(row); mark != marks.end() && old_key != table::ChangeBatch::kNone)
      mark->second.second = 0;  // The key may have changed.
  }
  std::vector<table::ChangeBatch::Unchanged> unchanged;
  for (const auto& [mark, count] : marks | std::views::values) {
    if (count < inputs_.size()) throw NeedsUnchangedValue(field_->name(), /*is_placeholder=*/mark.needs_old_row);
    unchanged.push_back(mark);
  }
  return unchanged;
}

int64_t ComputeColumn::Apply(table::ChangeBatch& changes) {
  std::vector<table::ChangeBatch::Unchanged> unchanged = UnchangedRows(changes);
  ArrayPtr values;
  if (unchanged.empty()) {
    values = Evaluate(*changes.rows);
    changes.unchanged.erase(field_->name());
  } else {
    std::vector<uint8_t> is_given(changes.rows->num_rows(), 1);
    for (const table::ChangeBatch::Unchanged& mark : unchanged) is_given[mark.row] = 0;
    std::vector<int32_t> picks;
    for (int32_t next = 0; const uint8_t given : is_given) picks.push_back(given != 0 ? next++ : -1);
    values = TakeRowsOrNull(*Evaluate(*TakeRows(changes.rows, FlaggedRows(is_given))), picks);
    changes.unchanged[field_->name()] = std::move(unchanged);
  }
  changes.rows = WithColumn(*changes.rows, field_, values);
  if (changes.old_keys && computes_old_keys_) {
    const iceberg::Projection as_rows(iceberg::FromArrow(*changes.old_keys->schema()), input_,
                                      iceberg::Projection::Match::kByName);
    changes.old_keys = WithColumn(*changes.old_keys, field_, Evaluate(*as_rows(*changes.old_keys)));
  }
  return 0;
}

NeedsUnchangedValue::NeedsUnchangedValue(const std::string& column, bool is_placeholder)
    : Error(
          fmt::format("column {} cannot be computed, as the change has only some of the values that it needs", column),
          is_placeholder
              ? "Run ALTER TABLE ... REPLICA IDENTITY FULL in PostgreSQL, so that changes carry large values "
                "which they do not change."
              : "With --partial-updates, a record must have all of an expression's columns or none.",
          is_placeholder ? ErrorKind::kUnsafe : ErrorKind::kFailed) {}

}  // namespace meltrun::ingest
