#include "transform/select.h"

#include "base/text.h"
#include "iceberg/arrow_types.h"

namespace meltrun::ingest {

SelectColumns::SelectColumns(const std::vector<std::string>& names, RowSchema& schema) : has_key_(!schema.key.empty()) {
  std::vector<std::string> kept = names;
  kept.append_range(schema.key);
  kept.append_range(schema.metadata_columns);
  std::erase_if(schema.row.fields, [&](const iceberg::Field& field) {
    return !field.required && FindNamed(kept, field.name) == kept.end();
  });
  output_ = ToArrow(schema.row);
}

int64_t SelectColumns::Apply(table::ChangeBatch& changes) {
  changes.rows = Project(*changes.rows);
  if (!has_key_ && changes.old_keys) changes.old_keys = Project(*changes.old_keys);
  return 0;
}

BatchPtr SelectColumns::Project(const arrow::RecordBatch& rows) const {
  arrow::ArrayVector columns;
  for (const auto& field : output_->fields()) columns.push_back(rows.GetColumnByName(field->name()));
  return arrow::RecordBatch::Make(output_, rows.num_rows(), std::move(columns));
}

}  // namespace meltrun::ingest
