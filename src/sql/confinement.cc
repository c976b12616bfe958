#include "sql/confinement.h"

#include <absl/strings/match.h>

#include <array>
#include <duckdb/optimizer/optimizer_extension.hpp>
#include <duckdb/parser/statement/explain_statement.hpp>
#include <duckdb/parser/statement/set_statement.hpp>
#include <duckdb/planner/operator/logical_get.hpp>

#include "base/error.h"
#include "sql/table_scan.h"

namespace meltrun::sql {
namespace {

void RequireHarmlessFunctions(const duckdb::LogicalOperator& plan) {
  constexpr auto kHarmless = std::to_array<std::string_view>(
      {"range", "generate_series", "unnest", "repeat", "repeat_row", "json_each", "json_tree", "pragma_show",
       "pragma_table_info", "duckdb_columns", "duckdb_databases", "duckdb_functions", "duckdb_schemas", "duckdb_tables",
       "duckdb_types", "duckdb_views", "changes", "files", "snapshots"});
  if (plan.type == duckdb::LogicalOperatorType::LOGICAL_GET) {
    const std::string& name = plan.Cast<duckdb::LogicalGet>().function.name;
    if (name != kScanName && !std::ranges::contains(kHarmless, name))
      throw duckdb::PermissionException("the console does not run %s()", name);
  }
  for (const auto& child : plan.children) RequireHarmlessFunctions(*child);
}

}  // namespace

void Confine(duckdb::DBConfig& config) {
  config.SetOptionByName("temp_directory", "");
  duckdb::OptimizerExtension extension;
  extension.pre_optimize_function = [](duckdb::OptimizerExtensionInput&,
                                       duckdb::unique_ptr<duckdb::LogicalOperator>& plan) {
    RequireHarmlessFunctions(*plan);
  };
  duckdb::OptimizerExtension::Register(config, extension);
}

void RequireQuery(const duckdb::SQLStatement& statement) {
  if (statement.type == duckdb::StatementType::EXPLAIN_STATEMENT)
    return RequireQuery(*statement.Cast<duckdb::ExplainStatement>().stmt);
  if (statement.type == duckdb::StatementType::SET_STATEMENT) {
    const auto& set = statement.Cast<duckdb::SetStatement>();
    const bool is_mode = absl::EqualsIgnoreCase(set.name, "live") || absl::EqualsIgnoreCase(set.name, "sync");
    if (is_mode && set.scope != duckdb::SetScope::VARIABLE) return;
  }
  if (statement.type != duckdb::StatementType::SELECT_STATEMENT)
    throw Error("the console only runs queries",
                "It takes SELECT, FROM, DESCRIBE, SUMMARIZE, SHOW, EXPLAIN, SET live and SET sync.");
}

}  // namespace meltrun::sql
