#include "sql/engine.h"

#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include <duckdb.hpp>
#include <duckdb/catalog/catalog_search_path.hpp>
#include <duckdb/main/client_data.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/query_node/select_node.hpp>
#include <duckdb/parser/statement/select_statement.hpp>
#include <duckdb/parser/tableref/showref.hpp>

#include "base/error.h"
#include "iceberg/arrow_types.h"
#include "sql/chunk_exporter.h"
#include "sql/confinement.h"
#include "sql/view_query.h"
#include "sql/view_statements.h"

namespace meltrun::sql {
namespace {

[[noreturn]] void Fail(const duckdb::ErrorData& error) {
  const std::string_view message = error.Message();
  const bool lacks_table = error.Type() == duckdb::ExceptionType::CATALOG &&
                           (message.contains("Table with name") || message.contains("no namespace"));
  const bool wants_write = message.contains("read-only mode") || error.Type() == duckdb::ExceptionType::PERMISSION;
  throw Error(
      std::string(absl::StripPrefix(absl::StripPrefix(message, "Invalid Error: "), "IO Error: ")),
      wants_write
          ? "SQL here only reads the catalog's tables. Load files with meltrun ingest, and save results with --format."
          : "",
      lacks_table ? ErrorKind::kNotFound : ErrorKind::kFailed);
}

const duckdb::ShowRef* AsShow(const duckdb::SQLStatement& statement) {
  if (statement.type != duckdb::StatementType::SELECT_STATEMENT) return nullptr;
  const auto* select = dynamic_cast<const duckdb::SelectNode*>(statement.Cast<duckdb::SelectStatement>().node.get());
  return select ? dynamic_cast<const duckdb::ShowRef*>(select->from_table.get()) : nullptr;
}

// The answer to SHOW TABLES [FROM namespace]. DuckDB would load every table, and list none before a USE.
std::optional<ResultSet> ListTables(const duckdb::SQLStatement& statement, duckdb::ClientContext& context,
                                    catalog::Catalog& catalog) {
  const duckdb::ShowRef* show = AsShow(statement);
  const bool names_one = show != nullptr && show->show_type == duckdb::ShowType::SHOW_FROM;
  if (show == nullptr || (!names_one && !absl::EqualsIgnoreCase(show->table_name, "\"tables\""))) return std::nullopt;
  const std::string space =
      names_one ? show->schema_name : duckdb::ClientData::Get(context).catalog_search_path->GetDefault().schema;
  const bool of_one = names_one || space != DEFAULT_SCHEMA;
  arrow::StringBuilder names;
  std::vector<catalog::TableName> listed = of_one ? catalog.ListTables(space) : catalog.AllTables();
  listed.append_range(catalog.ListViews(of_one ? std::optional(space) : std::nullopt));
  std::ranges::sort(listed);
  for (const catalog::TableName& name : listed) {
    Check(names.Append(of_one ? name.table : name.ToString()));
  }
  if (of_one && names.length() == 0) return std::nullopt;  // It may be spelled otherwise.
  const auto row = iceberg::Type::Struct({{.name = "name", .type = {iceberg::TypeId::kString}}});
  const ArrayPtr column = Unwrap(names.Finish());
  return ResultSet{row, [batch = arrow::RecordBatch::Make(ToArrow(row), column->length(), {column})]() mutable {
                     return std::exchange(batch, nullptr);
                   }};
}

// Passes the result's chunks on as Arrow batches.
void Stream(duckdb::ClientContext& context, duckdb::QueryResult& result,
            const std::function<void(const ResultSet&)>& consume) {
  auto names = result.names;
  duckdb::QueryResult::DeduplicateColumns(names);
  ChunkExporter exporter(context, result.types, names);
  iceberg::Type row = exporter.RowType();
  for (size_t i = 0; i < row.fields.size(); ++i) {
    if (IsWideInteger(result.types[i])) row.fields[i].attributes[kWholeNumberAttribute] = true;
  }
  consume({row, [&]() -> BatchPtr {
             const auto chunk = result.Fetch();
             if (result.HasError()) Fail(result.GetErrorObject());
             return chunk && chunk->size() > 0 ? exporter.Export(*chunk) : nullptr;
           }});
}

table::ReadMode ModeOf(const duckdb::ClientContext& context) {
  const auto is_set = [&](const char* name) {
    duckdb::Value value;
    return context.TryGetCurrentSetting(name, value) && !value.IsNull() && value.GetValue<bool>();
  };
  return {is_set("live"), is_set("sync")};
}

}  // namespace

bool EndsStatement(const std::string& text) {
  // The tokenizer stops at a string or comment that is still open, and then never reaches the added word.
  const auto tokens = duckdb::Parser::Tokenize(text + "\nx");
  return tokens.size() >= 2 && tokens.back().start > text.size() && text[tokens[tokens.size() - 2].start] == ';';
}

Engine::Engine(const table::Environment& environment, table::TableReader& reader, table::ReadMode mode)
    : own_database_(std::make_unique<Database>(environment, mode, /*is_confined=*/false)),
      connection_(own_database_->Connect(reader)) {}

Engine::Engine(Database& database, table::TableReader& reader) : connection_(database.Connect(reader)) {}

Engine::~Engine() = default;

void Engine::Interrupt() { connection_->Interrupt(); }

void Engine::Run(const std::string& statements, const std::function<void(const ResultSet&)>& consume) {
  duckdb::Connection& connection = *connection_;
  const Database& database = DatabaseOf(*connection.context);
  duckdb::ClientConfig& settings = duckdb::ClientConfig::GetConfig(*connection.context);
  settings.enable_progress_bar = on_progress != nullptr;  // Tracking it keeps a thread busy.
  settings.print_progress_bar = false;
  try {
    for (auto& statement : connection.ExtractStatements(statements)) {
      if (database.is_confined()) RequireQuery(*statement);
      if (const auto tables = ListTables(*statement, *connection.context, database.environment().catalog)) {
        consume(*tables);
        continue;
      }
      duckdb::unique_ptr<duckdb::PendingQueryResult> pending;
      ReaderOf(*connection.context).Bind(ModeOf(*connection.context), [&] {
        try {
          if (RunViewStatement(*connection.context, *statement, database.environment(), kDuckDbDialect)) return;
        } catch (const duckdb::Exception& exception) {
          Fail(duckdb::ErrorData(exception));
        }
        pending = connection.PendingQuery(statement->Copy(), duckdb::QueryResultOutputType::ALLOW_STREAMING);
        if (pending->HasError()) Fail(pending->GetErrorObject());
      });
      if (!pending) continue;
      while (on_progress && !pending->HasError()) {
        const duckdb::PendingExecutionResult state = pending->ExecuteTask();
        if (duckdb::PendingQueryResult::IsResultReady(state)) break;
        if (state != duckdb::PendingExecutionResult::RESULT_NOT_READY) pending->WaitForTask();
        on_progress(connection.GetQueryProgress() / 100);
      }
      if (pending->HasError()) Fail(pending->GetErrorObject());
      const auto result = pending->Execute();
      if (result->HasError()) Fail(result->GetErrorObject());
      if (result->properties.return_type != duckdb::StatementReturnType::QUERY_RESULT) continue;
      Stream(*connection.context, *result, consume);
    }
  } catch (const duckdb::Exception& exception) {
    Fail(duckdb::ErrorData(exception));
  }
}

}  // namespace meltrun::sql
