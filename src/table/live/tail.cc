#include "table/live/tail.h"

#include "iceberg/evolution.h"
#include "table/write/merge_rule.h"
#include "table/write/retype.h"

namespace meltrun::table {
namespace {

// Adds the columns of `stored` that the writer would drop. One whose name is taken gets its field id appended.
WriterSchema WithFormerColumns(WriterSchema schema, const iceberg::Type& stored) {
  const WriterSchema given = schema;
  for (const iceberg::Field& field : stored.fields) {
    const bool is_renamed = given.new_names.contains(field.id);
    std::string name = is_renamed ? given.new_names.at(field.id) : field.name;
    const bool is_displaced = !is_renamed && std::ranges::contains(given.new_names | std::views::values, name);
    const iceberg::Field* wanted = given.row.Child(name);
    if (wanted != nullptr && !is_displaced && CanWiden(field.type, wanted->type)) continue;
    if (wanted != nullptr || is_displaced) name = schema.new_names[field.id] = fmt::format("{}_{}", name, field.id);
    schema.row.fields.push_back({.name = name, .type = field.type});
  }
  return schema;
}

}  // namespace

void WriterSchema::ApplyTo(iceberg::TableMetadata& table) const {
  // Identifier fields cannot be null, as the end of a current row is.
  const bool is_history = !key.empty() && key.back() == kValidToColumn;
  if (owns_schema) {
    WriterSchema whole = keeps_old_rows ? WithFormerColumns(*this, table.schema().row) : *this;
    if (is_history) whole.key.clear();
    return ConformSchema(table, whole.row, whole.key, whole.new_names);
  }
  if (is_history && !table.schema().identifier_ids.empty()) SetCurrentSchema(table, {.row = table.schema().row});
  for (const int id : dropped_ids) {
    if (const iceberg::Field* column = table.schema().row.Child(id)) DropColumn(table, std::string(column->name));
  }
  table = Widened(std::move(table), row);
}

}  // namespace meltrun::table
