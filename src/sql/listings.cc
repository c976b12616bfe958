#include "sql/listings.h"

#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/planner/binder.hpp>

#include "base/text.h"
#include "sql/lake_catalog.h"
#include "sql/table_scan.h"
#include "table/listings.h"

namespace meltrun::sql {
namespace {

using duckdb::LogicalType;

// What one of the functions lists.
struct Listing final : duckdb::TableFunctionInfo {
  std::function<Json(const table::Table&)> list;
  duckdb::child_list_t<LogicalType> columns;  // The members of each item.
};

struct BoundListing final : duckdb::TableFunctionData {
  const Listing* listing = nullptr;
  std::shared_ptr<const table::Table> table;
};

struct ListingState final : duckdb::GlobalTableFunctionState {
  Json items;
  size_t next = 0;
};

duckdb::Value ValueOfJson(const Json& json, const LogicalType& type) {
  if (json.is_null()) return duckdb::Value(type);
  if (json.is_boolean()) return duckdb::Value::BOOLEAN(json);
  if (json.is_number()) return duckdb::Value::BIGINT(json);
  if (json.is_string()) return duckdb::Value(AsUtf8(json.get<std::string>())).DefaultCastAs(type);
  duckdb::vector<duckdb::Value> keys;
  duckdb::vector<duckdb::Value> values;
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
  bound->table =
      WithHints([&] { return LoadCommitted(context, catalog::TableName::Parse(input.inputs[0].ToString())); });
  for (const auto& [name, type] : bound->listing->columns) {
    names.push_back(name);
    types.push_back(type);
  }
  input.binder->SetAlwaysRequireRebind();  // A prepared statement must not keep this version of the table.
  return bound;
}

duckdb::unique_ptr<duckdb::GlobalTableFunctionState> StartListing(duckdb::ClientContext&,
                                                                  duckdb::TableFunctionInitInput& input) {
  const auto& bound = input.bind_data->Cast<BoundListing>();
  auto state = duckdb::make_uniq<ListingState>();
  state->items = WithHints([&] { return bound.listing->list(*bound.table); });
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

void RegisterListing(duckdb::DatabaseInstance& database, const char* name,
                     std::function<Json(const table::Table&)> list, duckdb::child_list_t<LogicalType> columns) {
  auto listing = duckdb::make_shared_ptr<Listing>();
  listing->list = std::move(list);
  listing->columns = std::move(columns);
  duckdb::TableFunction function(name, {LogicalType::VARCHAR}, ContinueListing, BindListing, StartListing);
  function.function_info = listing;
  duckdb::ExtensionLoader(database, "meltrun").RegisterFunction(function);
}

}  // namespace

void RegisterListingFunctions(duckdb::DatabaseInstance& database) {
  const LogicalType number = LogicalType::BIGINT;
  const LogicalType text = LogicalType::VARCHAR;
  RegisterListing(database, "snapshots", [](const table::Table& one) { return table::SnapshotListing(one.metadata()); },
                  {{"snapshot_id", number},
                   {"parent_id", number},
                   {"sequence_number", number},
                   {"committed_at", LogicalType::TIMESTAMP_TZ},
                   {"operation", text},
                   {"added_rows", number},
                   {"data_files", number},
                   {"delete_files", number},
                   {"current", LogicalType::BOOLEAN},
                   {"summary", LogicalType::MAP(text, text)}});
  RegisterListing(database, "files", table::FileListing,
                  {{"content", text},
                   {"path", text},
                   {"format", text},
                   {"partition", LogicalType::MAP(text, text)},
                   {"rows", number},
                   {"bytes", number},
                   {"sequence_number", number},
                   {"referenced_data_file", text}});
}

}  // namespace meltrun::sql
