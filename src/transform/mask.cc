#include "transform/mask.h"

#include "base/text.h"
#include "iceberg/arrow_types.h"
#include "iceberg/evolution.h"
#include "iceberg/json_value.h"
#include "iceberg/literal.h"
#include "iceberg/projection.h"

namespace meltrun::ingest {
namespace {

using Action = PrivacyRules::Action;

constexpr std::string_view kRedacted = "[redacted]";

// The text that a value is hashed by: a string itself, JSON for a nested value, and otherwise Iceberg's text.
std::string TextToHash(const iceberg::Type& type, const arrow::Array& values, int64_t row) {
  if (!type.is_nested()) return ToText(type, LiteralAt(type, values, row));
  std::string json;
  AppendAsJson(json, type, values, row);
  return json;
}

}  // namespace

MaskColumns::MaskColumns(const PrivacyRules& rules, RowSchema& schema) : signer_(rules.hash_key()) {
  for (const iceberg::Field& input : std::vector(schema.row.fields)) {
    if (std::ranges::contains(schema.metadata_columns, input.name)) continue;
    const Action action = rules.ActionFor(input.name);
    if (action == Action::kKeep) continue;
    if (action != Action::kHash && std::ranges::contains(schema.key, input.name)) {
      throw Error::Usage(
          fmt::format("column {} is part of the key, so it cannot be {}", input.name,
                      action == Action::kDrop ? "dropped" : fmt::format("masked by {}", ToString(action))),
          fmt::format("To hide its values, use --mask {}=hash.", input.name));
    }
    Column& column = columns_.emplace_back(input, action);
    if (action == Action::kDrop) {
      std::erase(schema.row.fields, input);
      continue;
    }
    column.output =
        schema.SetColumn(input.name, action == Action::kNull ? input.type : iceberg::Type{iceberg::TypeId::kString});
    if (action == Action::kNull || !input.attributes.contains(iceberg::kInitialDefault)) continue;
    const iceberg::Projection with_default(iceberg::Type::Struct({}), iceberg::Type::Struct({input}),
                                           iceberg::Projection::Match::kByName);
    const BatchPtr old_row = with_default(*arrow::RecordBatch::Make(arrow::schema({}), 1, arrow::ArrayVector()));
    schema.row.Child(input.name)->attributes[iceberg::kInitialDefault] =
        BytesAt(*Masked(column, *old_row->column(0)), 0);
  }
}

ArrayPtr MaskColumns::Masked(const Column& column, const arrow::Array& values) {
  if (column.action == Action::kNull) return Unwrap(arrow::MakeArrayOfNull(column.output->type(), values.length()));
  arrow::StringBuilder masked;
  for (int64_t row = 0; row < values.length(); ++row) {
    if (values.IsNull(row)) {
      Check(masked.AppendNull());
    } else if (column.action == Action::kRedact) {
      PushBytes(masked, kRedacted);
    } else {
      PushBytes(masked, signer_.Sign(TextToHash(column.input.type, values, row)));
    }
  }
  return Unwrap(masked.Finish());
}

BatchPtr MaskColumns::Masked(BatchPtr rows) {
  for (const Column& column : columns_) {
    const int index = rows->schema()->GetFieldIndex(column.input.name);
    if (index < 0) continue;
    rows = Unwrap(column.output ? rows->SetColumn(index, column.output, Masked(column, *rows->column(index)))
                                : rows->RemoveColumn(index));
  }
  return rows;
}

int64_t MaskColumns::Apply(table::ChangeBatch& changes) {
  changes.rows = Masked(changes.rows);
  if (changes.old_keys) changes.old_keys = Masked(changes.old_keys);
  for (const Column& column : columns_) {
    if (column.action == Action::kDrop || column.action == Action::kNull) changes.unchanged.erase(column.input.name);
  }
  return 0;
}

}  // namespace meltrun::ingest
