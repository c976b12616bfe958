#include "table/write/retype.h"

#include <arrow/array/concatenate.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "iceberg/evolution.h"
#include "iceberg/projection.h"
#include "iceberg/pruning.h"
#include "table/commit/commit.h"
#include "table/write/key_columns.h"
#include "table/write/rewrite.h"

namespace meltrun::table {

using namespace iceberg;

namespace {

// The files that may hold a value of one of these fields. Where there are no statistics, as within a list, all may.
std::vector<FileTask> FilesWithValuesOf(const Table& table, const std::vector<int>& field_ids) {
  std::vector<FileTask> tasks = CurrentTasks(table);
  std::erase_if(tasks, [&](const FileTask& task) {
    return std::ranges::none_of(field_ids, [&](int id) {
      const auto path = FindPath(table.metadata().schema().row, id);
      const Range range = path ? Range::Of(*path->field, *task.file) : Range();
      return range.may_have_value || range.may_be_nan;
    });
  });
  return tasks;
}

void AddRewrite(const Table& table, const std::vector<FileTask>& inputs, const RewriteTarget& target, Change& change) {
  if (inputs.empty()) return;
  for (const auto& [partition, tasks] : ByPartition(inputs))
    change.added.append_range(RewriteFiles(table, tasks, target).outputs);
  for (const FileTask& input : inputs) change.removed.insert(input.file->identity());
  for (const DataFile& output : change.added) change.transient.insert(output.path);
  change.rewrites_sequence_number = table.current_snapshot()->sequence_number;
  DropUnusedDeletes(table, change);
}

const Field& TopLevelColumn(const TableMetadata& table, const std::string& name) {
  const FieldPath path = PathNamed(table.schema().row, name);
  if (path.indexes.size() > 1) throw Error::Usage(fmt::format("{} is a member of a struct, and no column", name));
  return *path.field;
}

ArrayPtr FirstNotNull(const ArrayPtr& first, const ArrayPtr& second) {
  std::vector<int32_t> picks;
  for (int64_t row = 0; row < first->length(); ++row)
    picks.push_back(static_cast<int32_t>(first->IsValid(row) ? row : first->length() + row));
  return TakeRows(*Unwrap(arrow::Concatenate({first, second})), picks);
}

}  // namespace

TableMetadata Widened(TableMetadata table, const Type& row) {
  if (EvolveSchema(table, row).empty()) return table;
  throw Error("another writer has changed the type of a column", "Run the command again to continue with the new type.",
              ErrorKind::kOvertaken);
}

Type WithStorableDefaults(Type row, const Table& table) {
  const bool has_defaults = table.exists() && table.metadata().format_version >= 3;
  for (Field& field : row.fields) {
    if (!has_defaults || !field.type.is_comparable()) field.attributes.erase(kInitialDefault);
  }
  return row;
}

void RetypeColumns(Table& table, const Type& known, const Type& wanted, const Annotate& annotate) {
  Commit(table, [&]() -> std::optional<Change> {
    if (!table.exists()) return std::nullopt;
    Change change{.metadata = table.metadata(), .staged_ms = table.environment().clock.NowMs()};
    const std::vector<int> replaced = EvolveSchema(change.metadata, WithStorableDefaults(wanted, table));
    TableMetadata with_defaults = table.metadata();
    EvolveSchema(with_defaults, wanted);
    const bool writes_defaults = with_defaults.schema().row != change.metadata.schema().row;
    if (replaced.empty() && !writes_defaults) return std::nullopt;
    Widened(table.metadata(), known);
    // A replaced column has a new field id, and the key property lists field ids.
    if (change.metadata.properties.contains(kKeyProperty))
      SetKeyProperty(change.metadata, KeyColumns(table.metadata()));
    if (annotate) annotate(change.metadata.properties);
    AddRewrite(table, writes_defaults ? CurrentTasks(table) : FilesWithValuesOf(table, replaced), {with_defaults},
               change);
    return change;
  });
}

bool EditColumns(Table& table, const std::function<ColumnEdit()>& plan) {
  return Commit(table, [&]() -> std::optional<Change> {
    const ColumnEdit edit = plan();
    if (edit.dropped.empty() && edit.edited.fields.empty()) return std::nullopt;
    Change change{.metadata = table.metadata(), .staged_ms = table.environment().clock.NowMs()};
    std::vector<int> ids;
    for (const std::string& name : std::array{edit.dropped, edit.edited.ChildNames()} | std::views::join) {
      const int id = ids.emplace_back(TopLevelColumn(table.metadata(), name).id);
      for (const PartitionSpec& spec : table.metadata().specs) {
        if (std::ranges::contains(spec.fields, id, &PartitionField::source_id))
          throw Error(
              fmt::format("the stored values of column {} cannot be changed, as the table is partitioned by it", name),
              "Ingest into a new table.", ErrorKind::kUnsafe);
      }
    }
    for (const std::string& name : edit.dropped) DropColumn(change.metadata, name);
    EvolveSchema(change.metadata, edit.edited);
    if (change.metadata.properties.contains(kKeyProperty))
      SetKeyProperty(change.metadata, KeyColumns(table.metadata()));
    edit.annotate(change.metadata.properties);
    if (table.current_snapshot() != nullptr)
      AddRewrite(table, FilesWithValuesOf(table, ids), {.metadata = change.metadata, .edit = edit.edit}, change);
    if (!change.removed.empty())
      change.metadata.properties[kRollbackFloorProperty] = std::to_string(table.metadata().last_sequence_number + 1);
    return change;
  });
}

void MergeTwoColumns(Table& table, const std::string& dropped, const std::string& kept, bool prefers_dropped,
                     const Annotate& annotate) {
  Commit(table, [&] {
    const Field& from = TopLevelColumn(table.metadata(), dropped);
    const Field& to = TopLevelColumn(table.metadata(), kept);
    if (from.id == to.id) throw Error::Usage("OLD and NEW are the same column");
    const std::vector<std::string> key = KeyColumns(table.metadata());
    if (std::ranges::contains(key, from.name) || std::ranges::contains(key, to.name))
      throw Error("a key column cannot be merged", "Ingest into a new table.");
    Change change{.metadata = table.metadata(), .staged_ms = table.environment().clock.NowMs()};
    DropColumn(change.metadata, from.name);
    annotate(change.metadata.properties);

    const Projection convert(table.metadata().schema().row, Type::Struct({{.name = from.name, .type = to.type}}),
                             Projection::Match::kByName);
    const auto merge = [&](const BatchPtr& rows) {
      const int index = rows->schema()->GetFieldIndex(to.name);
      const ArrayPtr old_values = Unwrap(convert(*rows)->column(0)->View(rows->column(index)->type()));
      const ArrayPtr merged = prefers_dropped ? FirstNotNull(old_values, rows->column(index))
                                              : FirstNotNull(rows->column(index), old_values);
      return Unwrap(rows->SetColumn(index, rows->schema()->field(index), merged));
    };
    AddRewrite(table, FilesWithValuesOf(table, {from.id}), {.metadata = change.metadata, .edit = merge}, change);
    return change;
  });
}

}  // namespace meltrun::table
