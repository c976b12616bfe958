#include "sql/changes.h"

#include <absl/strings/numbers.h>

#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/parser/keyword_helper.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/statement/select_statement.hpp>
#include <duckdb/parser/tableref/subqueryref.hpp>

#include "base/datetime.h"
#include "iceberg/evolution.h"
#include "sql/lake_catalog.h"
#include "sql/table_scan.h"
#include "table/write/key_columns.h"

namespace meltrun::sql {
namespace {

using iceberg::Snapshot;

// Stands for the table before its first snapshot.
constexpr int64_t kNoSnapshot = 0;

std::string SqlName(const std::string& name) { return duckdb::KeywordHelper::WriteQuoted(name, '"'); }

// Before a first snapshot that has not expired, the table is known to have been empty.
int64_t SnapshotAsOf(const iceberg::TableMetadata& table, int64_t time_ms) {
  const auto& log = table.snapshot_log;
  const Snapshot* oldest = log.empty() ? nullptr : table.FindSnapshot(log[0].snapshot_id);
  if (table.snapshots.empty() || (oldest != nullptr && !oldest->parent_id && time_ms < log[0].timestamp_ms))
    return kNoSnapshot;
  return ViewAsOf(table, time_ms).snapshot->id;
}

int64_t SnapshotNamedBy(const iceberg::TableMetadata& table, const duckdb::Value& value) {
  if (value.IsNull()) throw Error("changes() needs a snapshot id, a branch, a tag or a time, and not NULL");
  const std::string text = value.ToString();
  if (table.refs.contains(text)) return table.refs.at(text).snapshot_id;
  if (int64_t id = 0; absl::SimpleAtoi(text, &id))
    return id == kNoSnapshot ? id : ViewOfSnapshot(table, id).snapshot->id;
  duckdb::Value time;
  if (std::string ignored; !value.DefaultTryCastAs(duckdb::LogicalType::TIMESTAMP_TZ, time, &ignored))
    return ViewOfRef(table, text).snapshot->id;
  return SnapshotAsOf(table, FloorDivide(time.GetValueUnsafe<int64_t>(), kMillisecond / kMicrosecond));
}

// The query for `own` EXCEPT ALL `other`, which both have each row as the struct `r`. DuckDB's own operator returns the
// values that it groups by, and so would make 0.0 of -0.0.
std::string ExceptAll(const char* own, const char* other) {
  const auto numbered = [](const char* rows) {
    return fmt::format(
        "SELECT *, row_number() OVER (PARTITION BY bytes) AS repeat "
        "FROM (SELECT r, create_sort_key(r, 'ASC NULLS LAST') AS bytes FROM {})",
        rows);
  };
  return fmt::format("SELECT r.* FROM ({}) ANTI JOIN ({}) USING (bytes, repeat)", numbered(own), numbered(other));
}

// Rows that a rewrite has only moved are on both sides, and are taken out. A row is updated if the other side has its
// key.
std::string ChangesQuery(const table::Table& table, int64_t from, int64_t to) {
  const iceberg::TableMetadata& metadata = table.metadata();
  const Snapshot* last = metadata.FindSnapshot(to);
  const bool is_current = last == nullptr || last == metadata.current_snapshot();
  const iceberg::Schema& schema = is_current ? metadata.schema() : *ViewOfSnapshot(metadata, to).schema;
  std::vector<std::string> same_key;
  for (const int id : schema.identifier_ids.empty() ? table::KeyPropertyIds(metadata) : schema.identifier_ids) {
    const std::optional<iceberg::FieldPath> column = FindPath(schema.row, id);
    const std::string name = !column ? "" : column->indexes.size() == 1 ? SqlName(column->name) : column->name;
    same_key.push_back(column ? fmt::format("own.{0} IS NOT DISTINCT FROM other.{0}", name) : "false");
  }
  if (same_key.empty()) same_key.emplace_back("false");
  const auto rows_only_in = [&](int64_t snapshot, int64_t without) {
    return fmt::format(
        "SELECT struct_pack(*COLUMNS(*)) AS r "
        "FROM {}.{}.{} AT (VERSION => {{'of': {}, 'without': {}, 'schema': {}}})",
        kLakeCatalogName, SqlName(table.name().space), SqlName(table.name().table), snapshot, without, schema.id);
  };
  const auto typed = [&](const char* own, const char* other, const char* if_paired, const char* if_alone) {
    return fmt::format(
        "SELECT *, CASE WHEN EXISTS (SELECT 1 FROM {} other WHERE {}) THEN '{}' ELSE '{}' END AS _change_type FROM {} "
        "own",
        other, fmt::join(same_key, " AND "), if_paired, if_alone, own);
  };
  return fmt::format(
      "WITH earlier AS MATERIALIZED ({}), later AS MATERIALIZED ({}), "
      "removed AS MATERIALIZED ({}), added AS MATERIALIZED ({}) {} UNION ALL {}",
      rows_only_in(from, to), rows_only_in(to, from), ExceptAll("earlier", "later"), ExceptAll("later", "earlier"),
      typed("removed", "added", "update_before", "delete"), typed("added", "removed", "update_after", "insert"));
}

duckdb::unique_ptr<duckdb::TableRef> BindChanges(duckdb::ClientContext& context,
                                                 duckdb::TableFunctionBindInput& input) {
  duckdb::Parser parser;
  parser.ParseQuery(WithHints([&] {
    const std::shared_ptr<const table::Table> table =
        LoadCommitted(context, catalog::TableName::Parse(input.inputs[0].ToString()));
    const Snapshot* current = table->current_snapshot();
    const int64_t to = input.inputs.size() > 2 ? SnapshotNamedBy(table->metadata(), input.inputs[2])
                       : current != nullptr    ? current->id
                                               : kNoSnapshot;
    return ChangesQuery(*table, SnapshotNamedBy(table->metadata(), input.inputs[1]), to);
  }));
  return duckdb::make_uniq<duckdb::SubqueryRef>(
      duckdb::unique_ptr_cast<duckdb::SQLStatement, duckdb::SelectStatement>(std::move(parser.statements.at(0))));
}

}  // namespace

ChangedRowsView ChangedRowsView::At(const iceberg::TableMetadata& table, const duckdb::Value& version) {
  const auto& parts = duckdb::StructValue::GetChildren(version);
  if (parts.size() != 3) throw Error("AT needs a snapshot id, a branch, a tag or a time");
  const auto snapshot_at = [&](size_t part) {
    const auto id = parts[part].GetValue<int64_t>();
    return id == kNoSnapshot ? nullptr : ViewOfSnapshot(table, id).snapshot;
  };
  const Snapshot* snapshot = snapshot_at(0);
  const auto schema = std::make_shared<iceberg::Schema>(table.SchemaById(parts[2].GetValue<int>()));
  if (snapshot != nullptr)
    iceberg::RestoreReplacedColumns(schema->row, ViewOfSnapshot(table, snapshot->id).schema->row);
  return {{snapshot, schema.get()}, snapshot_at(1), schema};
}

void RegisterChangesFunction(duckdb::DatabaseInstance& database) {
  using duckdb::LogicalType;
  duckdb::TableFunctionSet forms("changes");
  duckdb::TableFunction function({LogicalType::VARCHAR, LogicalType::ANY}, nullptr);
  function.bind_replace = BindChanges;
  forms.AddFunction(function);
  function.arguments.emplace_back(LogicalType::ANY);
  forms.AddFunction(function);
  duckdb::ExtensionLoader(database, "meltrun").RegisterFunction(forms);
}

}  // namespace meltrun::sql
