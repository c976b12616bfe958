#include "ingest/postgres/original.h"

#include "base/text.h"
#include "ingest/postgres/copy.h"
#include "ingest/postgres/inspection.h"
#include "ingest/postgres/notes.h"
#include "ingest/state.h"
#include "table/commit/positions.h"

namespace meltrun::ingest::postgres {
namespace {

Shape FindShape(Database& database, const std::string& name) {
  std::vector<Oid> found;
  std::vector<std::string> names;
  for (const Listed& table : ListTables(database)) {
    if (name == names.emplace_back(table.schema + "." + table.name) || name == table.name) found.push_back(table.oid);
  }
  const std::vector<Inspected> tables = Inspect(database, found, {}, /*has_generated_columns=*/true);
  if (tables.size() == 1) return tables[0].shape;
  throw Error(fmt::format("the database {} has {} {}", database.name(),
                          tables.empty() ? "no table" : "several tables called", name),
              "Say which it is with --source-table. " + SuggestAmong(name, names, "tables"));
}

}  // namespace

Original::Original(const std::string& url, const table::Table& table, const std::string& name) : database_(url) {
  const std::optional<Shape> mirrored = Shape::In(table.metadata().properties);
  shape_ = FindShape(database_, !name.empty() ? name : mirrored ? mirrored->ToString() : table.name().table);
  const iceberg::Type& row = table.metadata().schema().row;
  for (const iceberg::Field& field : row.fields) {
    if (shape_.ColumnNamed(field.name) == nullptr) {
      odd_columns_.push_back(fmt::format("the source has no column {}", field.name));
    } else {
      columns_.fields.push_back(field);
    }
  }
  for (const Shape::Column& column : shape_.columns) {
    const bool is_left_out = mirrored && column.number <= mirrored->column_count;
    if (row.Child(column.name) == nullptr && !is_left_out)
      odd_columns_.push_back(fmt::format("the table has no column {}", column.name));
  }
  if (columns_.fields.empty()) throw Error(fmt::format("{} has none of the table's columns", shape_.ToString()));
  with_children_ = !MirrorNotes::In(table.metadata().properties).value_or(MirrorNotes()).omits_children;
  // Debezium's events keep the padding of char(n), and only a mirror drops it.
  for (const Shape::Column& column : shape_.columns)
    states_[column.name].is_padded = mirrored && column.type == kBpchar;
}

Moment Original::Freeze() {
  database_.Freeze();
  return database_.Now();
}

table::RowSupply Original::rows() {
  return [this](const std::function<void(const BatchPtr&)>& consume) {
    iceberg::Type row = columns_;
    for (iceberg::Field& field : row.fields) field.required = false;
    Copy copy(database_, shape_, row, states_, with_children_);
    while (const BatchPtr batch = copy.Next()) consume(batch);
  };
}

bool Original::IsFollowedBy(const table::Table& table) {
  return std::ranges::any_of(
      PipelineState::AllIn(table.metadata().properties) | std::views::values, [&](const PipelineState& state) {
        return state.postgres && database_.FindSlot(state.postgres->slot).value_or(Slot()).is_active;
      });
}

bool IsBehind(const table::Table& table, const Moment& moment) {
  return std::ranges::any_of(StoredPositions(table), [&](const auto& stored) {
    return IsStream(stored.first) && moment.IsWellPast(Moment::At(stored.second));
  });
}

}  // namespace meltrun::ingest::postgres
