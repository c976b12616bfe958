#include "connectors/postgres/change_writer.h"

namespace meltrun::ingest::postgres {
namespace {

iceberg::Type Identifying(const iceberg::Type& row, const std::vector<std::string>& key) {
  iceberg::Type columns = iceberg::Type::Struct({});
  for (const std::string& name : key) columns.fields.push_back(*row.Child(name));
  return key.empty() ? row : columns;
}

void AppendCell(ValueWriter& values, const Cell& cell) {
  if (cell.kind == Cell::kValue) return values.AppendText(cell.text);
  values.AppendNull();
}

}  // namespace

ChangeWriter::ChangeWriter(const iceberg::Type& row, const std::vector<std::string>& key, ColumnStates& states,
                           const std::vector<std::string>& metadata_columns)
    : has_key_(!key.empty()),
      rows_(row, &states),
      old_keys_(Identifying(row, key), &states),
      row_origins_(metadata_columns),
      old_key_origins_(metadata_columns) {}

void ChangeWriter::SetOrigin(const ChangeOrigin& origin) {
  row_origins_.FillTo(rows_.size(), origin);
  old_key_origins_.FillTo(old_keys_.size(), origin);
}

void ChangeWriter::SetRelation(const Relation& relation, const std::map<std::string, std::string>& absent_values) {
  absent_values_ = absent_values;
  const auto cell_of = [&](const iceberg::Field& field) -> size_t {
    const auto found = std::ranges::find(relation.columns, field.name, &Relation::Column::name);
    return found == relation.columns.end() ? kAbsent : found - relation.columns.begin();
  };
  cell_of_column_.assign_range(rows_.row().fields | std::views::transform(cell_of));
  cell_of_key_column_.assign_range(old_keys_.row().fields | std::views::transform(cell_of));
}

Cell ChangeWriter::AbsentCell(const iceberg::Field& column) const {
  const auto value = absent_values_.find(column.name);
  return value == absent_values_.end() ? Cell{Cell::kNull} : Cell{Cell::kValue, value->second};
}

bool ChangeWriter::Add(const RowChange& change) {
  is_partial_ = false;
  Invariant(!cell_of_column_.empty());
  if (!has_key_ && !change.is_insert && change.before.empty()) throw Error("a change does not say which row it is to");
  table::ChangeBatch::Step step;
  if (!change.before.empty()) step.old_key = AddOld(change.before);
  if (!change.after.empty()) step.row = AddNew(change);
  if (has_key_) batch_.steps.push_back(step);
  if (has_key_ && change.is_insert) batch_.new_rows.push_back(step.row);
  bytes_ += static_cast<int64_t>(change.bytes);
  return is_partial_;
}

mirror::PartialUpdate ChangeWriter::Describe(const RowChange& change, Lsn commit_lsn) const {
  mirror::PartialUpdate update{rows_.size() - 1, commit_lsn};
  for (const size_t place : cell_of_key_column_) {
    const Cell& after = change.after.at(place);
    update.old_key.emplace_back(change.before.empty() ? after.text : change.before.at(place).text);
    update.key.emplace_back(after.kind == Cell::kValue ? after.text : update.old_key.back());
  }
  return update;
}

int32_t ChangeWriter::AddOld(const std::vector<Cell>& before) {
  for (size_t column = 0; const size_t place : cell_of_key_column_) {
    const Cell cell = place == kAbsent ? AbsentCell(old_keys_.row().fields[column]) : before.at(place);
    if (cell.kind == Cell::kUnchanged || (cell.kind == Cell::kNull && has_key_))
      throw Error("a change lacks part of its row's key");
    AppendCell(old_keys_[column++], cell);
  }
  return old_keys_.size() - 1;
}

int32_t ChangeWriter::AddNew(const RowChange& change) {
  const int32_t row = rows_.size();
  for (size_t column = 0; column < cell_of_column_.size(); ++column) {
    const size_t place = cell_of_column_[column];
    Cell cell = place == kAbsent ? AbsentCell(rows_.row().fields[column]) : change.after.at(place);
    if (cell.kind == Cell::kUnchanged && !change.before.empty() && change.before.at(place).kind == Cell::kValue)
      cell = change.before[place];
    AppendCell(rows_[column], cell);
    if (cell.kind != Cell::kUnchanged) continue;
    if (std::ranges::contains(cell_of_key_column_, place)) throw Error("a change lacks part of its row's key");
    is_partial_ = true;
    batch_.unchanged[rows_.row().fields[column].name].push_back({row, /*needs_old_row=*/true});
  }
  return row;
}

bool ChangeWriter::LeavesUnchanged(std::string_view column) const {
  if (batch_.unchanged.empty()) return false;
  return batch_.unchanged.contains(rows_.row().fields[PathNamed(rows_.row(), column).indexes[0]].name);
}

table::ChangeBatch ChangeWriter::Finish() {
  bytes_ = 0;
  batch_.rows = row_origins_.AddTo(rows_.Finish());
  if (has_key_ || old_keys_.size() > 0) batch_.old_keys = old_key_origins_.AddTo(old_keys_.Finish());
  return std::exchange(batch_, {});
}

}  // namespace meltrun::ingest::postgres
