#include "sql/json_rows.h"

#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/planner/binder.hpp>

#include "base/text.h"
#include "sql/table_scan.h"

namespace meltrun::sql {
namespace {

using duckdb::LogicalType;

struct Listing final : duckdb::TableFunctionInfo {
  BindRows bind;
  duckdb::child_list_t<LogicalType> columns;  // The members of each item.
};

struct BoundListing final : duckdb::TableFunctionData {
  const Listing* listing = nullptr;
  std::function<Json()> list;
};

struct ListingState final : duckdb::GlobalTableFunctionState {
  Json items;
  size_t next = 0;
};

duckdb::Value ValueOfJson(const Json& json, const LogicalType& type) {
  if (json.is_null()) return duckdb::Value(type);
  if (json.is_boolean()) return duckdb::Value::BOOLEAN(json);
  if (json.is_number()) return duckdb::Value::BIGINT(json).DefaultCastAs(type);
  if (json.is_string()) return duckdb::Value(AsUtf8(json.get<std::string>())).DefaultCastAs(type);
  duckdb::vector<duckdb::Value> keys;
  duckdb::vector<duckdb::Value> values;
  if (json.is_array()) {
    for (const Json& item : json) values.push_back(ValueOfJson(item, duckdb::ListType::GetChildType(type)));
    return duckdb::Value::LIST(duckdb::ListType::GetChildType(type), std::move(values));
  }
  for (const auto& [key, value] : json.items()) {
    keys.emplace_back(key);
    values.push_back(ValueOfJson(value, LogicalType::VARCHAR));
  }
  return duckdb::Value::MAP(LogicalType::VARCHAR, LogicalType::VARCHAR, std::move(keys), std::move(values));
}

duckdb::unique_ptr<duckdb::FunctionData> BindListing(duckdb::ClientContext& context,
                                                     duckdb::TableFunctionBindInput& input,
                                                     duckdb::vector<LogicalType>& types,
                                                     duckdb::vector<std::string>& names) {
  auto bound = duckdb::make_uniq<BoundListing>();
  bound->listing = &input.info->Cast<Listing>();
  bound->list = WithHints([&] { return bound->listing->bind(context, input.inputs); });
  for (const auto& [name, type] : bound->listing->columns) {
    names.push_back(name);
    types.push_back(type);
  }
  input.binder->SetAlwaysRequireRebind();  // A prepared statement must not keep what it has bound.
  return bound;
}

duckdb::unique_ptr<duckdb::GlobalTableFunctionState> StartListing(duckdb::ClientContext&,
                                                                  duckdb::TableFunctionInitInput& input) {
  const auto& bound = input.bind_data->Cast<BoundListing>();
  auto state = duckdb::make_uniq<ListingState>();
  state->items = WithHints(bound.list);
  return state;
}

void ContinueListing(duckdb::ClientContext&, duckdb::TableFunctionInput& input, duckdb::DataChunk& output) {
  const auto& columns = input.bind_data->Cast<BoundListing>().listing->columns;
  auto& state = input.global_state->Cast<ListingState>();
  const size_t count = std::min<size_t>(STANDARD_VECTOR_SIZE, state.items.size() - state.next);
  for (size_t row = 0; row < count; ++row) {
    const Json& item = state.items.at(state.next++);
    for (size_t i = 0; const auto& [name, type] : columns) output.SetValue(i++, row, ValueOfJson(item.at(name), type));
  }
  output.SetCardinality(count);
}

}  // namespace

void RegisterJsonRows(duckdb::DatabaseInstance& database, const char* name,
                      const duckdb::vector<LogicalType>& parameters, duckdb::child_list_t<LogicalType> columns,
                      BindRows bind) {
  auto listing = duckdb::make_shared_ptr<Listing>();
  listing->bind = std::move(bind);
  listing->columns = std::move(columns);
  duckdb::TableFunction function(name, parameters, ContinueListing, BindListing, StartListing);
  function.function_info = listing;
  duckdb::ExtensionLoader(database, "meltrun").RegisterFunction(function);
}

}  // namespace meltrun::sql
