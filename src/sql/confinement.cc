#include "sql/confinement.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include <array>
#include <duckdb/optimizer/optimizer_extension.hpp>
#include <duckdb/parser/expression/function_expression.hpp>
#include <duckdb/parser/statement/explain_statement.hpp>
#include <duckdb/parser/statement/set_statement.hpp>
#include <duckdb/parser/tableref/table_function_ref.hpp>
#include <duckdb/planner/operator/logical_get.hpp>

#include "base/error.h"
#include "sql/query_walker.h"

namespace meltrun::sql {
namespace {

void RequireHarmless(const std::string& function) {
  constexpr auto kHarmless = std::to_array<std::string_view>({"range",
                                                              "generate_series",
                                                              "unnest",
                                                              "repeat",
                                                              "repeat_row",
                                                              "json_each",
                                                              "json_tree",
                                                              "histogram",
                                                              "histogram_values",
                                                              "pragma_show",
                                                              "pragma_table_info",
                                                              "duckdb_columns",
                                                              "duckdb_databases",
                                                              "duckdb_functions",
                                                              "duckdb_schemas",
                                                              "duckdb_tables",
                                                              "duckdb_types",
                                                              "duckdb_views",
                                                              "duckdb_keywords",
                                                              "pg_timezone_names",
                                                              "changes",
                                                              "files",
                                                              "snapshots"});
  if (!function.starts_with("meltrun_") && !std::ranges::contains(kHarmless, function))
    throw duckdb::PermissionException("this server does not run %s()", function);
}

// The plan also has the functions that views call.
void RequireHarmlessFunctions(const duckdb::LogicalOperator& plan) {
  if (plan.type == duckdb::LogicalOperatorType::LOGICAL_GET)
    RequireHarmless(plan.Cast<duckdb::LogicalGet>().function.name);
  for (const auto& child : plan.children) RequireHarmlessFunctions(*child);
}

// Some functions read files while they are bound, and DuckDB lets them read those that queries have spilled.
class FunctionChecker final : public QueryWalker {
  void LeaveTable(TablePtr& table) override {
    const auto* call = dynamic_cast<const duckdb::TableFunctionRef*>(table.get());
    if (call != nullptr) RequireHarmless(call->function->Cast<duckdb::FunctionExpression>().function_name);
  }
};

}  // namespace

void Confine(duckdb::DBConfig& config, const table::Environment& environment) {
  // Pipelines may need the same disk.
  std::error_code ignored;
  const uintmax_t free_bytes = std::filesystem::space(environment.spill_folder, ignored).available;
  const uintmax_t spill_bytes = std::min<uintmax_t>(16 * environment.memory_bytes, free_bytes / 8);
  config.SetOptionByName("max_temp_directory_size", fmt::format("{}B", spill_bytes));
  // One user's query that meets a bug of DuckDB's must not fail all later ones.
  config.SetOptionByName("disable_database_invalidation", true);
  duckdb::OptimizerExtension extension;
  extension.pre_optimize_function = [](duckdb::OptimizerExtensionInput&,
                                       duckdb::unique_ptr<duckdb::LogicalOperator>& plan) {
    RequireHarmlessFunctions(*plan);
  };
  duckdb::OptimizerExtension::Register(config, extension);
}

void RequireQuery(duckdb::SQLStatement& statement) {
  if (statement.type == duckdb::StatementType::EXPLAIN_STATEMENT)
    return RequireQuery(*statement.Cast<duckdb::ExplainStatement>().stmt);
  if (statement.type == duckdb::StatementType::SET_STATEMENT) {
    const auto& set = statement.Cast<duckdb::SetStatement>();
    const bool is_mode = absl::EqualsIgnoreCase(set.name, "live") || absl::EqualsIgnoreCase(set.name, "sync");
    if (is_mode && set.scope != duckdb::SetScope::VARIABLE && set.scope != duckdb::SetScope::GLOBAL) return;
  }
  if (statement.type != duckdb::StatementType::SELECT_STATEMENT)
    throw Error("the console only runs queries",
                "It takes SELECT, FROM, DESCRIBE, SUMMARIZE, SHOW, EXPLAIN, SET live and SET sync.");
  FunctionChecker().WalkQuery(*statement.Cast<duckdb::SelectStatement>().node);
}

}  // namespace meltrun::sql
