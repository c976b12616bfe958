#include "sql/table_scan.h"

#include <fmt/ranges.h>

#include <duckdb/catalog/catalog_entry/table_catalog_entry.hpp>
#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/optimizer/optimizer_extension.hpp>
#include <duckdb/planner/expression/bound_conjunction_expression.hpp>
#include <duckdb/planner/expression/bound_reference_expression.hpp>
#include <duckdb/planner/operator/logical_get.hpp>

#include "base/units.h"
#include "iceberg/arrow_types.h"
#include "sql/estimates.h"
#include "sql/filters.h"
#include "sql/vectors.h"
#include "table/index/lookup.h"
#include "table/read/scan.h"

namespace meltrun::sql {
namespace {

using duckdb::ClientContext;
using duckdb::idx_t;
using duckdb::unique_ptr;

constexpr duckdb::column_t kRowIdColumn = (1ULL << 63U) + 100;  // Virtual columns start at 2^63.
constexpr duckdb::column_t kLastUpdatedColumn = kRowIdColumn + 1;

// What DuckDB keeps of a scan between planning and execution.
struct BindData final : duckdb::TableFunctionData {
  BindData(table::LiveTable given, iceberg::TableView chosen, duckdb::TableCatalogEntry& owner)
      : live(std::move(given)), view(chosen), entry(owner) {}

  unique_ptr<FunctionData> Copy() const override { return duckdb::make_uniq<BindData>(live, view, entry); }
  bool Equals(const FunctionData& other) const override { return &entry == &other.Cast<BindData>().entry; }
  // The table belongs to one transaction, so a prepared statement has to look it up again.
  bool SupportStatementCache() const override { return false; }

  table::LiveTable live;
  iceberg::TableView view;
  duckdb::TableCatalogEntry& entry;
  table::SplitOrder order = table::SplitOrder::kAsGiven;
  bool is_joined = false;  // Whether the query has at least two other scans.
};

// The state that all threads of one scan share: its plan, from which they take splits in order.
struct GlobalScan final : duckdb::GlobalTableFunctionState {
  GlobalScan(ClientContext& context, const duckdb::TableFunctionInitInput& input)
      : live(input.bind_data->Cast<BindData>().live) {
    const auto& bound = input.bind_data->Cast<BindData>();
    const iceberg::Type& row = bound.view.schema->row;
    iceberg::Type columns = iceberg::Type::Struct({});
    std::vector<iceberg::Predicate> predicates;
    auto conditions = duckdb::make_uniq<duckdb::BoundConjunctionExpression>(duckdb::ExpressionType::CONJUNCTION_AND);
    const bool all_go_out = input.projection_ids.empty();
    for (idx_t slot = 0; slot < input.column_ids.size(); ++slot) {
      const duckdb::column_t id = input.column_ids[slot];
      if (id == duckdb::COLUMN_IDENTIFIER_EMPTY) continue;
      const iceberg::Field field = id == kRowIdColumn         ? iceberg::RowIdField()
                                   : id == kLastUpdatedColumn ? iceberg::LastUpdatedField()
                                                              : row.fields.at(id);
      const duckdb::TableFilter* filter = FilterAt(input, slot);
      Translation translation{.suffices = filter == nullptr};
      if (filter != nullptr && id < row.fields.size()) translation = Translate(*filter, field);
      predicates.push_back(std::move(translation.predicate));

      const auto output = std::ranges::find(input.projection_ids, slot);
      const bool goes_out = all_go_out || output != input.projection_ids.end();
      if (!goes_out && translation.suffices) continue;
      const idx_t column = types.size();
      columns.fields.push_back(field);
      types.push_back(ImportTypes(context, iceberg::Type::Struct({field}))[0]);
      if (goes_out) output_of_column[column] = all_go_out ? slot : output - input.projection_ids.begin();
      if (!translation.suffices)
        AddConditions(*filter, duckdb::BoundReferenceExpression(types[column], column), conditions->children);
    }
    if (!conditions->children.empty())
      condition = conditions->children.size() == 1 ? std::move(conditions->children[0]) : std::move(conditions);

    const auto filter = iceberg::Predicate::Join(iceberg::Predicate::Op::kAnd, std::move(predicates));
    plan = live.Plan(bound.view, filter);
    scan = std::make_unique<table::Scan>(
        *live.table, plan.tasks,
        table::Scan::Options{columns, table::Filter::On(row, filter), /*compact=*/true, bound.order});
  }

  static const duckdb::TableFilter* FilterAt(const duckdb::TableFunctionInitInput& input, idx_t slot) {
    return input.filters && input.filters->filters.contains(slot) ? input.filters->filters.at(slot).get() : nullptr;
  }

  idx_t MaxThreads() const override { return std::max<idx_t>(1, scan->split_count()); }

  table::LiveTable live;
  duckdb::vector<duckdb::LogicalType> types;  // Of the columns that the scan gives.
  std::map<idx_t, idx_t> output_of_column;    // The others are only for the condition.
  unique_ptr<duckdb::Expression> condition;   // What the scan's own filter cannot decide.
  table::ScanPlan plan;
  std::unique_ptr<table::Scan> scan;
};

// The state of one thread of a scan.
class LocalScan final : public duckdb::LocalTableFunctionState {
 public:
  LocalScan(ClientContext& context, GlobalScan& global)
      : context_(context), global_(global), cursor_(*global.scan), feed_(context, global.types), executor_(context) {
    if (global.condition) executor_.AddExpression(*global.condition);
  }

  // Leaves `output` empty only at the end.
  void Fill(duckdb::DataChunk& output) {
    while (output.size() == 0 && (!feed_.is_drained() || Refill())) {
      duckdb::DataChunk& chunk = feed_.Next();
      if (global_.condition && chunk.size() > 0) {
        duckdb::SelectionVector passed(chunk.size());
        if (const idx_t count = executor_.SelectExpression(chunk, passed); count < chunk.size())
          chunk.Slice(passed, count);
      }
      if (chunk.size() == 0) continue;
      for (const auto& [column, place] : global_.output_of_column) output.data[place].Reference(chunk.data[column]);
      output.SetCardinality(chunk);
    }
  }

  idx_t split() const { return cursor_.split(); }

 private:
  bool Refill() {
    if (context_.interrupted) throw duckdb::InterruptException();
    auto rows = cursor_.Next();
    if (!rows) return false;
    feed_.Load(*std::move(rows));
    return true;
  }

  ClientContext& context_;
  GlobalScan& global_;
  table::Scan::Cursor cursor_;
  VectorFeed feed_;
  duckdb::ExpressionExecutor executor_;
};

unique_ptr<duckdb::NodeStatistics> EstimateRows(ClientContext&, const duckdb::FunctionData* data) {
  const auto& bound = data->Cast<BindData>();
  const std::optional<int64_t> rows = GuessRows(bound.view.snapshot);
  const int64_t uncommitted = bound.live.overlay ? bound.live.overlay->row_count() : 0;
  return rows ? duckdb::make_uniq<duckdb::NodeStatistics>(*rows + uncommitted) : nullptr;
}

// Without it, DuckDB takes every column for unique, and joins large tables on one that has a handful of values.
// It gives no bounds, which DuckDB would rely on.
unique_ptr<duckdb::BaseStatistics> EstimateValues(ClientContext&, const duckdb::FunctionData* data,
                                                  duckdb::column_t column) {
  const auto& bound = data->Cast<BindData>();
  const std::vector<iceberg::Field>& fields = bound.view.schema->row.fields;
  if (!bound.is_joined || column >= fields.size()) return nullptr;
  const auto count =
      WithHints([&] { return GuessDistinctValues(*bound.live.table, bound.view.snapshot, fields[column]); });
  if (!count) return nullptr;
  auto statistics =
      duckdb::BaseStatistics::CreateUnknown(bound.entry.GetColumn(duckdb::LogicalIndex(column)).Type()).ToUnique();
  statistics->SetDistinctCount(*count);
  return statistics;
}

duckdb::InsertionOrderPreservingMap<std::string> DescribeRun(duckdb::TableFunctionDynamicToStringInput& input) {
  const auto& global = input.global_state->Cast<GlobalScan>();
  duckdb::InsertionOrderPreservingMap<std::string> facts;
  const table::ScanPlan& plan = global.plan;
  facts["Data files"] = FormatCount(plan.data_files_read()) + " of " + FormatCount(plan.data_files_total);
  facts["Files pruned"] = FormatCount(plan.data_files_total - plan.data_files_read());
  if (global.live.overlay) facts["Uncommitted rows"] = FormatCount(global.live.overlay->row_count());
  if (!plan.indexes.empty()) {
    facts["Index"] = fmt::to_string(fmt::join(plan.indexes, ", "));
    facts["Pruned by index"] = FormatCount(plan.files_pruned_by_index);
    facts["Not indexed"] = FormatCount(plan.files_unindexed);
  }
  facts["Delete files"] = FormatCount(global.scan->delete_file_count());
  facts["Rows read"] = FormatCount(global.scan->counts().read);
  facts["Rows deleted"] = FormatCount(global.scan->counts().deleted);
  if (const int64_t spilled = global.scan->spilled_delete_sets()) facts["Delete sets spilled"] = FormatCount(spilled);
  return facts;
}

BindData* AsScan(duckdb::LogicalOperator& step) {
  const bool is_scan = step.type == duckdb::LogicalOperatorType::LOGICAL_GET &&
                       step.Cast<duckdb::LogicalGet>().function.name == kScanName;
  return is_scan ? &step.Cast<duckdb::LogicalGet>().bind_data->Cast<BindData>() : nullptr;
}

std::vector<BindData*> ScansIn(duckdb::LogicalOperator& step) {
  std::vector<BindData*> scans;
  if (BindData* own = AsScan(step)) scans.push_back(own);
  for (const auto& child : step.children) scans.append_range(ScansIn(*child));
  return scans;
}

// Rows come in the order they were written, unless an operator above would shuffle them anyway.
void BalanceScans(duckdb::LogicalOperator& step, bool shuffled) {
  using enum duckdb::LogicalOperatorType;
  if (step.type == LOGICAL_AGGREGATE_AND_GROUP_BY || step.type == LOGICAL_ORDER_BY || step.type == LOGICAL_TOP_N)
    shuffled = true;
  if (step.type == LOGICAL_LIMIT || step.type == LOGICAL_WINDOW) shuffled = false;
  if (BindData* scan = AsScan(step); scan != nullptr && shuffled) scan->order = table::SplitOrder::kLongestFirst;
  for (const auto& child : step.children) BalanceScans(*child, shuffled);
}

void ReplaceOpaque(iceberg::Type& type) {
  if (type.id == iceberg::TypeId::kOpaque) type = {iceberg::TypeId::kBinary};
  for (iceberg::Field& child : type.fields) ReplaceOpaque(child.type);
}

}  // namespace

duckdb::TableFunction BindTableScan(table::LiveTable table, iceberg::TableView view, duckdb::TableCatalogEntry& entry,
                                    unique_ptr<duckdb::FunctionData>& bound) {
  bound = duckdb::make_uniq<BindData>(std::move(table), view, entry);
  duckdb::TableFunction scan(kScanName, {},
                             [](ClientContext&, duckdb::TableFunctionInput& input, duckdb::DataChunk& output) {
                               WithHints([&] { input.local_state->Cast<LocalScan>().Fill(output); });
                             });
  scan.init_global = [](ClientContext& context,
                        duckdb::TableFunctionInitInput& input) -> unique_ptr<duckdb::GlobalTableFunctionState> {
    return WithHints([&] { return duckdb::make_uniq<GlobalScan>(context, input); });
  };
  scan.init_local = [](duckdb::ExecutionContext& context, duckdb::TableFunctionInitInput&,
                       duckdb::GlobalTableFunctionState* global) -> unique_ptr<duckdb::LocalTableFunctionState> {
    return duckdb::make_uniq<LocalScan>(context.client, global->Cast<GlobalScan>());
  };
  scan.get_partition_data = [](ClientContext&, duckdb::TableFunctionGetPartitionInput& input) {
    return duckdb::OperatorPartitionData(input.local_state->Cast<LocalScan>().split());
  };
  scan.table_scan_progress = [](ClientContext&, const duckdb::FunctionData*,
                                const duckdb::GlobalTableFunctionState* state) {
    const auto& global = state->Cast<GlobalScan>();
    return std::min(
        100.0, 100.0 * static_cast<double>(global.scan->splits_taken()) / static_cast<double>(global.MaxThreads() + 1));
  };
  scan.get_bind_info = [](duckdb::optional_ptr<duckdb::FunctionData> data) {
    return duckdb::BindInfo(data->Cast<BindData>().entry);
  };
  scan.to_string = [](duckdb::TableFunctionToStringInput& input) {
    duckdb::InsertionOrderPreservingMap<std::string> facts;
    facts["Table"] = input.bind_data->Cast<BindData>().live.table->name().ToString();
    return facts;
  };
  scan.dynamic_to_string = DescribeRun;
  scan.cardinality = EstimateRows;
  scan.statistics = EstimateValues;
  scan.projection_pushdown = scan.filter_pushdown = scan.filter_prune = true;
  scan.verify_serialization = false;
  return scan;
}

void RegisterScanPlanning(duckdb::DBConfig& config, int threads) {
  duckdb::OptimizerExtension extension;
  extension.pre_optimize_function = [](duckdb::OptimizerExtensionInput&, unique_ptr<duckdb::LogicalOperator>& plan) {
    const std::vector<BindData*> scans = ScansIn(*plan);
    for (BindData* scan : scans) scan->is_joined = scans.size() > 2;
  };
  if (threads > 1) {
    extension.optimize_function = [](duckdb::OptimizerExtensionInput&, unique_ptr<duckdb::LogicalOperator>& plan) {
      BalanceScans(*plan, /*shuffled=*/false);
    };
  }
  duckdb::OptimizerExtension::Register(config, extension);
}

duckdb::vector<duckdb::LogicalType> SqlTypes(ClientContext& context, iceberg::Type row) {
  ReplaceOpaque(row);  // Such a column is refused only if a query reads it.
  return ImportTypes(context, row);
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
