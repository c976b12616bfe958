#include "sql/database.h"

#include <fmt/format.h>

#include <duckdb.hpp>
#include <duckdb/main/client_context_state.hpp>
#include <duckdb/main/database_manager.hpp>
#include <duckdb/storage/buffer_manager.hpp>

#include "base/file.h"
#include "base/random.h"
#include "sql/changes.h"
#include "sql/confinement.h"
#include "sql/lake_catalog.h"
#include "sql/listings.h"
#include "sql/postgres/dialect.h"
#include "sql/sketches.h"
#include "sql/table_scan.h"

namespace meltrun::sql {
namespace {

constexpr const char* kConnectionStateKey = "meltrun";

struct ConnectionState final : duckdb::ClientContextState {
  ConnectionState(Database& owner, table::TableReader& tables) : database(owner), reader(tables) {}
  Database& database;
  table::TableReader& reader;
};

ConnectionState& StateOf(duckdb::ClientContext& context) {
  return *context.registered_state->Get<ConnectionState>(kConnectionStateKey);
}

// The rest is for the scan's own buffers and deletes.
int64_t ShareOfDuckDb(int64_t memory_bytes) { return memory_bytes / 8 * 5; }

}  // namespace

Database::Database(const table::Environment& environment, table::ReadMode mode, bool is_confined)
    : environment_(environment), is_confined_(is_confined) {
  using duckdb::LogicalType;
  duckdb::DBConfig config;
  config.SetOptionByName("threads", environment.pool.size());
  config.SetOptionByName("memory_limit", fmt::format("{}B", ShareOfDuckDb(environment.memory_bytes)));
  // DuckDB lets every user read the rows that it spills.
  config.SetOptionByName("temp_directory", (PrivateFolderIn(environment.spill_folder) / RandomUuid()).native());
  config.SetOptionByName("autoinstall_known_extensions", false);
  config.SetOptionByName("autoload_known_extensions", false);
  if (is_confined) Confine(config, environment);
  config.AddExtensionOption("live", "Whether to read rows that are not committed yet", LogicalType::BOOLEAN,
                            duckdb::Value::BOOLEAN(mode.is_live));
  config.AddExtensionOption("sync", "Whether to wait until pipelines have all that their sources have",
                            LogicalType::BOOLEAN, duckdb::Value::BOOLEAN(mode.syncs));
  RegisterLakeCatalog(config, environment);
  RegisterScanPlanning(config, environment.pool.size());
  instance_ = std::make_unique<duckdb::DuckDB>(nullptr, &config);
  RegisterSketchFunctions(*instance_->instance);
  RegisterChangesFunction(*instance_->instance);
  RegisterListingFunctions(*instance_->instance);
  postgres::RegisterFunctions(*instance_->instance);
  // Times are shown in UTC, so they are cut into days in UTC too, whatever the machine's zone.
  const auto result = duckdb::Connection(*instance_)
                          .Query(fmt::format("ATTACH '' AS {0} (TYPE {0}, READ_ONLY); SET GLOBAL TimeZone = 'UTC';"
                                             "SET enable_external_access = false",
                                             kLakeCatalogName));
  if (result->HasError()) throw Error(result->GetError());
  duckdb::Connection last(*instance_);
  last.context->RunFunctionInTransaction([&] {
    duckdb::DatabaseManager& databases = duckdb::DatabaseManager::Get(*last.context);
    databases.SetDefaultDatabase(*last.context, kLakeCatalogName);
    databases.DetachDatabase(*last.context, "memory", duckdb::OnEntryNotFound::THROW_EXCEPTION);
  });
}

Database::~Database() = default;

std::unique_ptr<duckdb::Connection> Database::Connect(table::TableReader& reader) {
  auto connection = std::make_unique<duckdb::Connection>(*instance_);
  connection->context->registered_state->GetOrCreate<ConnectionState>(kConnectionStateKey, *this, reader);
  return connection;
}

void Database::LimitMemory(int64_t bytes) {
  duckdb::BufferManager& buffers = duckdb::BufferManager::GetBufferManager(*instance_->instance);
  const duckdb::idx_t limit =
      std::min<duckdb::idx_t>(ShareOfDuckDb(environment_.memory_bytes), buffers.GetUsedMemory() + ShareOfDuckDb(bytes));
  if (limit != buffers.GetMaxMemory()) buffers.SetMemoryLimit(limit);
}

Database& DatabaseOf(duckdb::ClientContext& context) { return StateOf(context).database; }
table::TableReader& ReaderOf(duckdb::ClientContext& context) { return StateOf(context).reader; }

}  // namespace meltrun::sql
