#include "sql/table_scan.h"

#include <arrow/c/bridge.h>

#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/function/table/arrow.hpp>
#include <duckdb/planner/expression/bound_conjunction_expression.hpp>
#include <duckdb/planner/expression/bound_reference_expression.hpp>

#include "base/units.h"
#include "iceberg/arrow_types.h"
#include "sql/filters.h"
#include "table/read/scan.h"

namespace meltrun::sql {
namespace {

using duckdb::ClientContext;
using duckdb::idx_t;
using duckdb::unique_ptr;

constexpr duckdb::column_t kRowIdColumn = (1ULL << 63U) + 100;  // Virtual columns start at 2^63.
constexpr duckdb::column_t kLastUpdatedColumn = kRowIdColumn + 1;

duckdb::ArrowTableSchema Import(ClientContext& context, const arrow::Schema& schema) {
  duckdb::ArrowSchemaWrapper exported;
  Check(arrow::ExportSchema(schema, &exported.arrow_schema));
  duckdb::ArrowTableSchema imported;
  duckdb::ArrowTableFunction::PopulateArrowTableSchema(context, imported, exported.arrow_schema);
  return imported;
}

struct Bound final : duckdb::TableFunctionData {
  Bound(std::shared_ptr<const table::Table> given, iceberg::TableView chosen, duckdb::TableCatalogEntry& owner)
      : table(std::move(given)), view(chosen), entry(owner) {}

  unique_ptr<FunctionData> Copy() const override { return duckdb::make_uniq<Bound>(table, view, entry); }
  bool Equals(const FunctionData& other) const override { return &entry == &other.Cast<Bound>().entry; }
  // The table belongs to one transaction, so a prepared statement has to look it up again.
  bool SupportStatementCache() const override { return false; }

  std::shared_ptr<const table::Table> table;
  iceberg::TableView view;
  duckdb::TableCatalogEntry& entry;
};

// One scan of a table: its plan, from which threads take splits in order.
struct Planned final : duckdb::GlobalTableFunctionState {
  Planned(ClientContext& context, const duckdb::TableFunctionInitInput& input)
      : table(input.bind_data->Cast<Bound>().table) {
    const iceberg::TableView& view = input.bind_data->Cast<Bound>().view;
    const iceberg::Type& row = view.schema->row;
    iceberg::Type columns = iceberg::Type::Struct({});
    for (idx_t slot = 0; slot < input.column_ids.size(); ++slot) {
      const duckdb::column_t id = input.column_ids[slot];
      if (id == duckdb::COLUMN_IDENTIFIER_EMPTY) continue;
      output_slots.push_back(slot);
      columns.fields.push_back(id == kRowIdColumn         ? iceberg::RowIdField()
                               : id == kLastUpdatedColumn ? iceberg::LastUpdatedField()
                                                          : row.fields.at(id));
    }
    types = Import(context, *ToArrow(columns)).GetTypes();

    std::vector<iceberg::Predicate> predicates;
    auto required = duckdb::make_uniq<duckdb::BoundConjunctionExpression>(duckdb::ExpressionType::CONJUNCTION_AND);
    for (idx_t i = 0; input.filters && i < output_slots.size(); ++i) {
      const auto filter = input.filters->filters.find(output_slots[i]);
      if (filter == input.filters->filters.end()) continue;
      if (row.Child(columns.fields[i].id) != nullptr)
        predicates.push_back(ForPruning(*filter->second, columns.fields[i]));
      AddRequired(*filter->second, duckdb::BoundReferenceExpression(types[i], i), required->children);
    }
    if (!required->children.empty())
      condition = required->children.size() == 1 ? std::move(required->children[0]) : std::move(required);

    const auto filter = iceberg::Predicate::Join(iceberg::Predicate::Op::kAnd, std::move(predicates));
    files = ListFiles(*table, view.snapshot, filter, row);
    scan = std::make_unique<table::Scan>(
        *table, PairWithDeletes(*table, files),
        table::Scan::Options{columns, filter, /*filters_rows=*/false, /*keeps_dictionaries=*/true});
  }

  idx_t MaxThreads() const override { return std::max<idx_t>(1, scan->split_count()); }

  std::shared_ptr<const table::Table> table;
  std::vector<idx_t> output_slots;  // For each column that is read.
  duckdb::vector<duckdb::LogicalType> types;
  unique_ptr<duckdb::Expression> condition;
  table::LiveFiles files;
  std::unique_ptr<table::Scan> scan;
};

// One thread's part. DuckDB's vectors point into the Arrow batch, and deleted rows are left out by a selection.
class Reader final : public duckdb::LocalTableFunctionState {
 public:
  Reader(ClientContext& context, Planned& planned)
      : context_(context),
        planned_(planned),
        cursor_(*planned.scan),
        arrow_(duckdb::make_uniq<duckdb::ArrowArrayWrapper>(), context),
        executor_(context) {
    if (!planned.types.empty()) chunk_.Initialize(context, planned.types);
    if (planned.condition) executor_.AddExpression(*planned.condition);
  }

  // Leaves `output` empty only at the end.
  void Fill(duckdb::DataChunk& output) {
    idx_t count = 0;
    while (count == 0 && (arrow_.chunk_offset < batch_rows_ || NextBatch())) count = NextChunk();
    if (count == 0) return;
    for (idx_t i = 0; i < planned_.output_slots.size(); ++i)
      output.data[planned_.output_slots[i]].Reference(chunk_.data[i]);
    output.SetCardinality(count);
  }

  idx_t split() const { return cursor_.split(); }

 private:
  bool NextBatch() {
    auto rows = cursor_.Next();
    if (!rows) return false;
    const arrow::RecordBatch& batch = *rows->batch;
    // Which strings come as dictionaries differs between row groups.
    if (!schema_ || !schema_->Equals(*batch.schema())) imported_ = Import(context_, *(schema_ = batch.schema()));
    arrow_.Reset();
    arrow_.chunk = duckdb::make_shared_ptr<duckdb::ArrowArrayWrapper>();
    Check(arrow::ExportRecordBatch(batch, &arrow_.chunk->arrow_array));
    batch_rows_ = batch.num_rows();
    live_ = std::move(rows->live);
    return true;
  }

  idx_t NextChunk() {
    const idx_t size = std::min<idx_t>(STANDARD_VECTOR_SIZE, batch_rows_ - arrow_.chunk_offset);
    chunk_.Reset();
    chunk_.SetCardinality(size);
    duckdb::ArrowTableFunction::ArrowToDuckDB(arrow_, imported_.GetColumns(), chunk_);
    if (!live_.empty()) {
      duckdb::SelectionVector kept(size);
      duckdb::sel_t* indexes = kept.data();
      const uint8_t* live = &live_[arrow_.chunk_offset];
      idx_t count = 0;
      for (duckdb::sel_t row = 0; row < size; ++row) {
        indexes[count] = row;
        count += live[row];
      }
      Keep(kept, count);
    }
    arrow_.chunk_offset += size;
    if (planned_.condition && chunk_.size() > 0) {
      duckdb::SelectionVector passed(size);
      Keep(passed, executor_.SelectExpression(chunk_, passed));
    }
    return chunk_.size();
  }

  void Keep(const duckdb::SelectionVector& rows, idx_t count) {
    if (count < chunk_.size()) chunk_.Slice(rows, count);
  }

  ClientContext& context_;
  Planned& planned_;
  table::Scan::Cursor cursor_;
  SchemaPtr schema_;
  duckdb::ArrowTableSchema imported_;
  duckdb::ArrowScanLocalState arrow_;
  idx_t batch_rows_ = 0;
  std::vector<uint8_t> live_;
  duckdb::DataChunk chunk_;
  duckdb::ExpressionExecutor executor_;
};

// For the order of joins. It comes from the snapshot's summary, so it costs no request.
unique_ptr<duckdb::NodeStatistics> EstimateRows(ClientContext&, const duckdb::FunctionData* bound) {
  const iceberg::Snapshot* snapshot = bound->Cast<Bound>().view.snapshot;
  if (snapshot == nullptr) return duckdb::make_uniq<duckdb::NodeStatistics>(0);
  const auto total = [&](const char* name) {
    const auto found = snapshot->summary.find(name);
    return found == snapshot->summary.end() ? 0 : std::strtoll(found->second.c_str(), nullptr, 10);
  };
  const int64_t rows = total("total-records") - total("total-position-deletes");
  return rows > 0 ? duckdb::make_uniq<duckdb::NodeStatistics>(rows) : nullptr;
}

duckdb::InsertionOrderPreservingMap<std::string> DescribeRun(duckdb::TableFunctionDynamicToStringInput& input) {
  const auto& planned = input.global_state->Cast<Planned>();
  duckdb::InsertionOrderPreservingMap<std::string> facts;
  facts["Data files"] =
      FormatCount(std::ssize(planned.files.data)) + " of " + FormatCount(planned.files.data_files_total);
  return facts;
}

void ReplaceOpaque(iceberg::Type& type) {
  if (type.id == iceberg::TypeId::kOpaque) type = {iceberg::TypeId::kBinary};
  for (iceberg::Field& child : type.fields) ReplaceOpaque(child.type);
}

}  // namespace

duckdb::TableFunction BindTableScan(std::shared_ptr<const table::Table> table, iceberg::TableView view,
                                    duckdb::TableCatalogEntry& entry, unique_ptr<duckdb::FunctionData>& bound) {
  bound = duckdb::make_uniq<Bound>(std::move(table), view, entry);
  duckdb::TableFunction scan("meltrun_scan", {},
                             [](ClientContext&, duckdb::TableFunctionInput& input, duckdb::DataChunk& output) {
                               WithHints([&] { input.local_state->Cast<Reader>().Fill(output); });
                             });
  scan.init_global = [](ClientContext& context,
                        duckdb::TableFunctionInitInput& input) -> unique_ptr<duckdb::GlobalTableFunctionState> {
    return WithHints([&] { return duckdb::make_uniq<Planned>(context, input); });
  };
  scan.init_local = [](duckdb::ExecutionContext& context, duckdb::TableFunctionInitInput&,
                       duckdb::GlobalTableFunctionState* planned) -> unique_ptr<duckdb::LocalTableFunctionState> {
    return duckdb::make_uniq<Reader>(context.client, planned->Cast<Planned>());
  };
  scan.get_partition_data = [](ClientContext&, duckdb::TableFunctionGetPartitionInput& input) {
    return duckdb::OperatorPartitionData(input.local_state->Cast<Reader>().split());
  };
  scan.table_scan_progress = [](ClientContext&, const duckdb::FunctionData*,
                                const duckdb::GlobalTableFunctionState* state) {
    const auto& planned = state->Cast<Planned>();
    return std::min(100.0, 100.0 * static_cast<double>(planned.scan->splits_taken()) /
                               static_cast<double>(planned.MaxThreads() + 1));
  };
  scan.get_bind_info = [](duckdb::optional_ptr<duckdb::FunctionData> data) {
    return duckdb::BindInfo(data->Cast<Bound>().entry);
  };
  scan.to_string = [](duckdb::TableFunctionToStringInput& input) {
    duckdb::InsertionOrderPreservingMap<std::string> facts;
    facts["Table"] = input.bind_data->Cast<Bound>().table->name().ToString();
    return facts;
  };
  scan.dynamic_to_string = DescribeRun;
  scan.cardinality = EstimateRows;
  scan.projection_pushdown = scan.filter_pushdown = true;
  scan.verify_serialization = false;
  return scan;
}

duckdb::vector<duckdb::LogicalType> SqlTypes(ClientContext& context, iceberg::Type row) {
  ReplaceOpaque(row);  // Such a column is refused only if a query reads it.
  return Import(context, *ToArrow(row)).GetTypes();
}

duckdb::virtual_column_map_t VirtualColumns(const iceberg::TableMetadata& table) {
  duckdb::virtual_column_map_t columns = {{duckdb::COLUMN_IDENTIFIER_EMPTY, {"", duckdb::LogicalType::BOOLEAN}}};
  if (table.format_version >= 3) {
    columns.insert({kRowIdColumn, {iceberg::RowIdField().name, duckdb::LogicalType::BIGINT}});
    columns.insert({kLastUpdatedColumn, {iceberg::LastUpdatedField().name, duckdb::LogicalType::BIGINT}});
  }
  return columns;
}

}  // namespace meltrun::sql
