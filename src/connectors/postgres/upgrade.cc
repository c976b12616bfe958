#include "connectors/postgres/upgrade.h"

#include "connectors/postgres/notes.h"
#include "connectors/postgres/numbers.h"
#include "connectors/postgres/values.h"
#include "table/verify.h"

namespace meltrun::ingest::postgres {
namespace {

bool HoldsText(const iceberg::Type& type) { return ItemTypeOf(type).id == iceberg::TypeId::kString; }

bool HasPadding(const arrow::Array& values) {
  if (values.type_id() == arrow::Type::LIST) return HasPadding(*Unwrap(As<arrow::ListArray>(values).Flatten()));
  const auto& strings = As<arrow::StringArray>(values);
  for (int64_t i = 0; i < strings.length(); ++i) {
    if (strings.IsValid(i) && strings.GetView(i).ends_with(' ')) return true;
  }
  return false;
}

bool HasEnd(const iceberg::Type& type, const arrow::Array& values) {
  for (int64_t i = 0; i < values.length(); ++i) {
    const arrow::ArrayData& data = *values.data();
    const int64_t value =
        type.id == iceberg::TypeId::kDate ? data.GetValues<int32_t>(1)[i] : data.GetValues<int64_t>(1)[i];
    if (values.IsValid(i) && RangeEndsOf(type.id).Has(value)) return true;
  }
  return false;
}

}  // namespace

std::set<std::string> NumbersStoredAsText(const table::Table& table, const TableMapping& now) {
  if (const std::optional<MirrorNotes> notes = MirrorNotes::In(table.metadata().properties))
    return notes->numbers_as_text;
  const TableDefinition stored = TableDefinition::In(table.metadata().properties).value_or(TableDefinition());
  std::set<std::string> names;
  for (const std::string& name : now.scaled_columns) {
    const TableDefinition::Column* column = stored.ColumnNamed(name);
    const iceberg::Field* field = table.metadata().schema().row.Child(name);
    if (column != nullptr && ScaleFollowsValues(*column) && field != nullptr && HoldsText(field->type))
      names.insert(name);
  }
  return names;
}

std::optional<std::string> WhyUpgradeCopies(const table::Table& table, const TableMapping& now) {
  if (!now.definition.sends_changes) return "it has no replica identity, and a change to it may have been missed";
  const iceberg::Type& row = table.metadata().schema().row;
  iceberg::Type suspects = iceberg::Type::Struct({});
  for (const TableDefinition::Column& column : now.definition.columns) {
    const iceberg::Field* field = row.Child(column.name);
    if (field == nullptr) {
      const auto has_column = [&](const iceberg::Schema& schema) { return schema.row.Child(column.name) != nullptr; };
      if (std::ranges::any_of(table.metadata().schemas, has_column))
        return fmt::format("its files may still hold column {}", column.name);
    } else if ((column.type == kBpchar && HoldsText(field->type)) ||
               (std::ranges::contains(now.definition.key, column.name) && HasRangeEnds(field->type.id))) {
      suspects.fields.push_back(*field);
    }
  }
  if (suspects.fields.empty()) return std::nullopt;

  std::optional<std::string> reason;
  table::CurrentRows(table, suspects)([&](const BatchPtr& batch) {
    for (int i = 0; i < batch->num_columns() && !reason; ++i) {
      const iceberg::Field& field = suspects.fields[i];
      if (HoldsText(field.type)) {
        if (HasPadding(*batch->column(i))) reason = fmt::format("column {} holds the padding of char(n)", field.name);
      } else if (HasEnd(field.type, *batch->column(i))) {
        reason = fmt::format("keys that differ only by an infinity in column {} may have merged", field.name);
      }
    }
  });
  return reason;
}

}  // namespace meltrun::ingest::postgres
