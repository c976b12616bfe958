#include "transform/write_mode.h"

#include <arrow/compute/cast.h>

#include "base/text.h"
#include "iceberg/arrow_types.h"
#include "transform/metadata_columns.h"

namespace meltrun::ingest {
namespace {

using iceberg::TypeId;

FieldPtr TimeField(const char* name) { return ToArrow(iceberg::Field{.name = name, .type = {TypeId::kTimestampTz}}); }

const iceberg::Field& VersionColumnIn(const RowSchema& schema, const std::string& name) {
  const iceberg::FieldPath path = At("--version-column", [&] { return PathNamed(schema.row, name); });
  const iceberg::Type& type = path.field->type;
  const bool is_ordered =
      type.is_timestamp() || type.is_floating() ||
      std::ranges::contains(std::array{TypeId::kInt, TypeId::kLong, TypeId::kDecimal, TypeId::kDate}, type.id);
  if (path.indexes.size() > 1)
    throw Error::Usage(fmt::format("the version {} is a member of a struct, and not a column", name),
                       fmt::format(R"(Make it one, like --compute "version={}" --version-column version.)", name));
  if (is_ordered || schema.is_untyped({name})) return *path.field;
  throw Error::Usage(
      fmt::format("the version column {} is of type {}, and not a number or a time", name, ToString(type)),
      "If it holds those as text, declare its type with --schema, or convert it with --compute.");
}

}  // namespace

WriteModeColumns::WriteModeColumns(const table::MergeRule& rule, RowSchema& schema) : rule_(rule) {
  for (const std::string& name : schema.table_key.empty() ? schema.key : schema.table_key) {
    const iceberg::Field& column = *At("--key", [&] { return PathNamed(schema.row, name); }).field;
    if (!column.type.is_comparable() || column.type.is_floating()) {
      throw Error::Usage(
          fmt::format("the key column {} would be of type {}, which cannot be a key", name, ToString(column.type)),
          "Cast it to a text or an integer.");
    }
    key_.push_back(column.name);
  }
  old_columns_ = schema.key = key_;
  if (rule.is_default()) return;
  if (key_.empty())
    throw Error::Usage(fmt::format("{} needs a key", rule.keeps_old_rows() ? "this --write-mode" : "--version-column"),
                       "Name the primary key, like --key id.");
  if (!rule.version_column.empty()) {
    const iceberg::Field& version = VersionColumnIn(schema, rule.version_column);
    if (std::ranges::contains(key_, version.name))
      throw Error::Usage(
          fmt::format("the version column {} is part of the key, so no row has two versions", version.name));
    old_columns_.push_back(version.name);
    is_version_the_time_ = version.type.is_timestamp() && !schema.has_change_events;
  }
  if (!rule.keeps_old_rows()) return;
  for (const char* name : {rule.time_column(), rule.end_column(), table::kOperationColumn}) {
    if (!rule.Adds(name)) continue;
    if (schema.row.Child(name) != nullptr && !std::ranges::contains(schema.metadata_columns, name))
      throw Error::Usage(fmt::format("the source has a column {}, and this --write-mode needs that name", name),
                         "Rename it in the source.");
    schema.SetColumn(name,
                     {std::string_view(name) == table::kOperationColumn ? TypeId::kString : TypeId::kTimestampTz});
    schema.metadata_columns.emplace_back(name);
  }
}

// The source's time of each change, or else the present one.
ArrayPtr WriteModeColumns::TimesOf(const arrow::RecordBatch& rows, bool is_of_deletes) const {
  const DataTypePtr type = TimeField("")->type();
  ArrayPtr times =
      rows.GetColumnByName(is_version_the_time_ && !is_of_deletes ? old_columns_.back() : kSourceTimeColumn);
  times = Unwrap(arrow::compute::Cast(*times, type, arrow::compute::CastOptions::Unsafe()));
  if (times->null_count() == 0) return times;
  const int64_t now_us = NowUs();
  arrow::TimestampBuilder filled(type, arrow::default_memory_pool());
  for (const std::optional<int64_t> time : As<arrow::TimestampArray>(*times))
    Check(filled.Append(time.value_or(now_us)));
  return Unwrap(filled.Finish());
}

void WriteModeColumns::RequireValues(const table::ChangeBatch& changes) const {
  for (const std::string& name : old_columns_) {
    const ArrayPtr values = changes.rows->GetColumnByName(name);
    const auto lacks_value = [&](const table::ChangeBatch::Step& step) {
      return step.row != table::ChangeBatch::kNone && values->IsNull(step.row);
    };
    if (values->null_count() == 0 || std::ranges::none_of(changes.steps, lacks_value)) continue;
    throw Error(
        fmt::format("the {} column {} is missing or null", std::ranges::contains(key_, name) ? "key" : "version", name),
        {Remedy::EditInput()});
  }
}

int64_t WriteModeColumns::Apply(table::ChangeBatch& changes) {
  if (key_.empty()) return 0;
  // A copy has only rows, and so has a feed if the key is made of metadata columns alone.
  const bool is_copy = !changes.old_keys;
  if (is_copy) changes = table::ChangeBatch::Upserts(changes.rows, changes.rows->schema()->field_names());
  RequireValues(changes);
  std::vector<int> kept;
  for (const std::string& name : old_columns_) {
    if (const int index = changes.old_keys->schema()->GetFieldIndex(name); index >= 0) {
      kept.push_back(index);
    } else if (std::ranges::contains(key_, name)) {
      throw Error::Usage(fmt::format("deletes do not have all that the key column {} is made from", name),
                         "Name the key with --key.");
    }
  }
  for (const auto& [index, name] : std::views::enumerate(changes.old_keys->schema()->field_names())) {
    if (name == table::kLeastVersionColumn ||
        (rule_.keeps_every_change() && std::ranges::contains(rule_.metadata_columns, name)))
      kept.push_back(static_cast<int>(index));
  }
  const BatchPtr old_keys = std::exchange(changes.old_keys, Unwrap(changes.old_keys->SelectColumns(kept)));
  if (!rule_.keeps_old_rows()) return 0;
  const FieldPtr time = TimeField(rule_.time_column());
  changes.old_keys = WithColumn(*changes.old_keys, time, TimesOf(*old_keys, /*is_of_deletes=*/true));
  if (rule_.keeps_periods())
    changes.rows = WithColumn(*changes.rows, time, TimesOf(*changes.rows, /*is_of_deletes=*/false));
  changes.rows = WithColumn(*changes.rows, TimeField(rule_.end_column()),
                            Unwrap(arrow::MakeArrayOfNull(time->type(), changes.rows->num_rows())));
  if (rule_.keeps_every_change()) {
    // The other operations are filled in when the changes meet the table's rows.
    const arrow::StringScalar operation = is_copy ? arrow::StringScalar("r") : arrow::StringScalar();
    changes.rows = WithColumn(*changes.rows, arrow::field(table::kOperationColumn, arrow::utf8()),
                              Unwrap(arrow::MakeArrayFromScalar(operation, changes.rows->num_rows())));
  }
  if (changes.truncates && changes.truncated_at_us == 0) changes.truncated_at_us = NowUs();
  return 0;
}

}  // namespace meltrun::ingest
