#include "sql/listings.h"

#include "sql/json_rows.h"
#include "sql/lake_catalog.h"
#include "table/listings.h"

namespace meltrun::sql {
namespace {

using duckdb::LogicalType;

void RegisterListing(duckdb::DatabaseInstance& database, const char* name, Json (*list)(const table::Table&),
                     duckdb::child_list_t<LogicalType> columns) {
  const auto bind = [list](duckdb::ClientContext& context, const duckdb::vector<duckdb::Value>& arguments) {
    return [list, table = LoadCommitted(context, catalog::TableName::Parse(arguments[0].ToString()))] {
      return list(*table);
    };
  };
  RegisterJsonRows(database, name, {LogicalType::VARCHAR}, std::move(columns), bind);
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
