#include "table/live/tail.h"

#include "iceberg/evolution.h"
#include "table/write/retype.h"

namespace meltrun::table {

void WriterSchema::ApplyTo(iceberg::TableMetadata& table) const {
  if (owns_schema) return ConformSchema(table, row, key, new_names);
  for (const int id : dropped_ids) {
    if (const iceberg::Field* column = table.schema().row.Child(id)) DropColumn(table, std::string(column->name));
  }
  table = Widened(std::move(table), row);
}

}  // namespace meltrun::table
