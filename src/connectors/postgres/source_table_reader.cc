#include "connectors/postgres/source_table_reader.h"

#include "base/text.h"
#include "connectors/postgres/copy.h"
#include "connectors/postgres/inspection.h"
#include "connectors/postgres/mirror.h"
#include "pipeline/state.h"
#include "table/commit/positions.h"
#include "transform/stored_transforms.h"

namespace meltrun::ingest::postgres {
namespace {

TableDefinition FindDefinition(Database& database, const std::string& name) {
  std::vector<Oid> found;
  std::vector<std::string> names;
  for (const ListedTable& table : ListTables(database)) {
    if (name == names.emplace_back(table.schema + "." + table.name) || name == table.name) found.push_back(table.oid);
  }
  const std::vector<InspectedTable> tables = Inspect(database, found, {}, /*has_generated_columns=*/true);
  if (tables.size() == 1) return tables[0].definition;
  throw Error(fmt::format("the database {} has {} {}", database.name(),
                          tables.empty() ? "no table" : "several tables called", name),
              "Say which it is with --source-table. " + SuggestAmong(name, names, "tables"));
}

}  // namespace

SourceTableReader::SourceTableReader(const std::string& url, const table::Table& table, const std::string& name)
    : database_(std::make_unique<Database>(Server{url})), locks_(database_->server()) {
  const std::optional<TableDefinition> mirrored = TableDefinition::In(table.metadata().properties);
  shape_ = FindDefinition(*database_, !name.empty() ? name : mirrored ? mirrored->ToString() : table.name().table);
  const iceberg::Type& row = table.metadata().schema().row;
  const StoredTransforms transforms = StoredTransforms::In(table.metadata().properties);
  const iceberg::Type source_row = SourceRowOf(table.metadata());
  for (const iceberg::Field& field : row.fields) {
    // Only old rows have a column that the source has dropped.
    const bool is_former =
        transforms.mode != table::MergeRule::Mode::kUpsert && source_row.Child(field.name) == nullptr;
    if (is_former || std::ranges::contains(transforms.derived_columns, field.name)) continue;
    if (shape_.ColumnNamed(field.name) == nullptr) {
      odd_columns_.push_back(fmt::format("the source has no column {}", field.name));
    } else {
      columns_.fields.push_back(field);
    }
  }
  for (const TableDefinition::Column& column : shape_.columns) {
    const bool is_left_out = mirrored && column.number <= mirrored->column_count;
    if (row.Child(column.name) == nullptr && !is_left_out)
      odd_columns_.push_back(fmt::format("the table has no column {}", column.name));
    // Debezium's events keep the padding of char(n), and only a mirror drops it.
    states_[column.name].is_padded = mirrored && column.type == kBpchar;
  }
  if (columns_.fields.empty()) throw Error(fmt::format("{} has none of the table's columns", shape_.ToString()));
  notes_ = MirrorNotes::In(table.metadata().properties).value_or(MirrorNotes());
}

void SourceTableReader::ReconnectIfEnded() {
  if (!watched_ || !watched_->must_give_way) return;
  database_ = std::make_unique<Database>(Server(database_->server()));
  watched_.reset();
}

ReferenceTable::IsBehind SourceTableReader::Freeze() {
  ReconnectIfEnded();
  database_->Freeze();
  // A pooler may have no second session to watch from.
  if (!database_->is_pooled()) watched_ = locks_.Watch(database_->connection().backend_pid());
  return [now = database_->Now()](const table::Table& table) {
    return std::ranges::any_of(
        PipelinesTable(table.environment()).Extended(table, StoredPositions(table)),
        [&](const auto& stored) { return IsStream(stored.first) && now.IsWellPast(WalPosition::At(stored.second)); });
  };
}

table::RowSupply SourceTableReader::rows() {
  return [this](const std::function<void(const BatchPtr&)>& consume) {
    iceberg::Type row = columns_;
    for (iceberg::Field& field : row.fields) field.required = false;
    try {
      CopyReader copy(*database_, shape_, row, states_, {.with_children = !notes_.omits_children});
      while (const BatchPtr batch = copy.Next()) consume(batch);
    } catch (const UnfitValue& error) {
      throw ValueDoesNotFit(error);
    } catch (const Error&) {
      if (!watched_ || !watched_->must_give_way) throw;
      throw Error(fmt::format("the comparison has given way to a statement that needs a lock on {}", shape_.ToString()),
                  "Run the command again.");
    }
  };
}

bool SourceTableReader::IsFollowedBy(const table::Table& table) {
  ReconnectIfEnded();
  return std::ranges::any_of(PipelineState::AllIn(table.metadata().properties) | std::views::values,
                             [&](const PipelineState& state) {
                               const std::optional<Address> address = StoredAddressIn(state);
                               return address && database_->FindSlot(address->slot).value_or(Slot()).is_active;
                             });
}

}  // namespace meltrun::ingest::postgres
