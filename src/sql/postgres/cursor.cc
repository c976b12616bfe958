#include "sql/postgres/cursor.h"

#include <absl/strings/str_split.h>

#include <duckdb/catalog/catalog_search_path.hpp>
#include <duckdb/main/client_data.hpp>
#include <duckdb/parser/parsed_data/create_view_info.hpp>
#include <duckdb/parser/statement/create_statement.hpp>
#include <duckdb/planner/planner.hpp>

#include "base/units.h"
#include "pgwire/messages.h"
#include "sql/confinement.h"
#include "sql/lake_catalog.h"
#include "sql/postgres/dialect.h"
#include "sql/postgres/errors.h"
#include "sql/postgres/parameters.h"
#include "sql/postgres/session_state.h"
#include "sql/postgres/value_output.h"
#include "sql/view_query.h"
#include "sql/view_statements.h"

namespace meltrun::sql::postgres {
namespace {

using pgwire::Reply;
using pgwire::SqlError;
using StatementPtr = duckdb::unique_ptr<duckdb::SQLStatement>;

// A reply ends with the first row that takes it past this size.
constexpr int64_t kReplyBytes = 256 * kKiB;
constexpr int64_t kRowBytesMax = 32 * kMiB;
constexpr size_t kColumnsMax = INT16_MAX;

// Runs `work`, and rethrows whatever it throws as an SqlError.
template <class Work>
auto WithSqlErrors(const Work& work) {
  try {
    return work();
  } catch (const duckdb::Exception& exception) {
    throw SqlErrorOf(duckdb::ErrorData(exception));
  } catch (const std::exception& exception) {
    throw SqlError::From(exception);
  }
}

}  // namespace

class Cursor::Execution {
 public:
  Execution(Database& database, table::TableReader& reader, pgwire::Query query)
      : database_(database), reader_(reader), query_(std::move(query)), connection_(database.Connect(reader)) {
    session_.Start(*connection_, query_);
  }

  // A literal is typed as the parameters will be. But some functions check theirs, like date_trunc() its unit.
  Reply Describe() {
    try {
      return DescribeWith(duckdb::Value("0"));
    } catch (const SqlError&) {
      if (query_.parameters.empty()) throw;
      return DescribeWith(duckdb::Value(duckdb::LogicalType::VARCHAR));
    }
  }

  // `text` stands in for each parameter of text.
  Reply DescribeWith(const duckdb::Value& text) {
    Reply reply;
    for (const pgwire::Parameter& parameter : query_.parameters) reply.parameter_types.push_back(parameter.type);
    std::vector<Oid>& types = reply.parameter_types;
    std::ranges::replace(types, kUnknownOid, 0);
    Bind([&] {
      // A parameter whose place says nothing of its type is text, as in PostgreSQL. That may settle those after it.
      for (int round = 0; std::ranges::contains(types, 0); ++round) {
        constexpr int kRoundsMax = 16;
        const std::vector<Oid> before = types;
        if (round < kRoundsMax) InferTypes(types, text);
        if (types == before) *std::ranges::find(types, 0) = pgwire::kTextOid;
      }
      duckdb::Planner planner(context_);
      Plan(planner, Prepare(query_.text, PlaceholdersFor(types, text)));
      reply.columns = ColumnsOf(planner.names, planner.types);
    });
    return reply;
  }

  Reply Open() {
    Expressions parameters;
    for (const pgwire::Parameter& parameter : query_.parameters) parameters.push_back(LiteralOf(parameter));
    if (query_.may_change_views) return ChangeView(*ParseStatement(query_.text));
    duckdb::unique_ptr<duckdb::PendingQueryResult> pending;
    Bind([&] {
      pending =
          connection_->PendingQuery(Prepare(query_.text, parameters), duckdb::QueryResultOutputType::ALLOW_STREAMING);
      if (pending->HasError()) throw SqlErrorOf(pending->GetErrorObject());
    });
    result_ = pending->Execute();
    if (result_->HasError()) throw SqlErrorOf(result_->GetErrorObject());
    std::vector<pgwire::Column> columns = ColumnsOf(result_->names, result_->types);
    StartEncoding(columns);
    Reply reply = Fetch();
    reply.columns = std::move(columns);
    return reply;
  }

  Reply Fetch() {
    Reply reply;
    while (result_ && writer_ && std::ssize(reply.rows) < kReplyBytes) {
      if (!chunk_ || next_row_ == chunk_->size()) {
        LoadChunk();
        continue;
      }
      writer_->AppendRow(reply.rows,
                         [&](size_t column, std::string& out) { return encoders_[column].Append(next_row_, out); });
      ++next_row_;
    }
    if (std::ssize(reply.rows) > kRowBytesMax + kReplyBytes)
      throw SqlError(pgwire::state::kProgramLimitExceeded,
                     "a row of the result has more than " + FormatBytes(kRowBytesMax));
    reply.changed_settings = session_.TakeChanges();
    return reply;
  }

  bool has_more_rows() const { return result_ != nullptr; }
  void Interrupt() { connection_->Interrupt(); }

 private:
  void Bind(const std::function<void()>& bind) {
    const pgwire::Settings settings = session_.settings();
    reader_.Bind({settings.IsOn("live"), settings.IsOn("sync")}, [&] { WithSqlErrors(bind); });
  }

  StatementPtr Prepare(const std::string& text, const Expressions& parameters) {
    StatementPtr statement = ParseStatement(text, parameters);
    is_plan_ = statement->type == duckdb::StatementType::EXPLAIN_STATEMENT;
    duckdb::QueryNode* query = QueryIn(*statement);
    if (query == nullptr)
      throw SqlError(pgwire::state::kReadOnlyTransaction, "this port only runs queries, CREATE VIEW and DROP VIEW");
    RequireQuery(*statement);
    session_.ForgetRelations();
    Once<std::vector<catalog::TableName>> nearest;
    QualifyTables(*query, [&](const std::string& name) {
      const auto& tables = nearest.Get([&] { return TablesOfFirstSchema(); });
      if (std::ranges::contains(tables, name, &catalog::TableName::table)) return tables[0].space;
      const Relation* relation = session_.relations(context_).Find("", name);
      return relation != nullptr ? relation->name.space : "";
    });
    return statement;
  }

  // A session that has set search_path mostly means these, and so need not list the whole catalog.
  std::vector<catalog::TableName> TablesOfFirstSchema() const {
    const pgwire::Settings settings = session_.settings();
    const std::vector<std::string> path = settings.SearchPath();
    if (!settings.changed().contains(pgwire::kSearchPath) || path.empty()) return {};
    return database_.environment().catalog.ListTables(path[0]);
  }

  static Expressions PlaceholdersFor(const std::vector<Oid>& types, const duckdb::Value& text) {
    Expressions placeholders;
    for (const auto& [i, type] : std::views::enumerate(types)) placeholders.push_back(PlaceholderFor(i, type, text));
    return placeholders;
  }

  void Plan(duckdb::Planner& planner, StatementPtr statement) {
    context_.RunFunctionInTransaction([&] { planner.CreatePlan(std::move(statement)); });
  }

  // Fills in as many of the types that are 0 as it can.
  void InferTypes(std::vector<Oid>& types, const duckdb::Value& text) {
    ParameterInference inference(context_, types);
    StatementPtr statement = Prepare(inference.PrepareText(query_.text), PlaceholdersFor(types, text));
    ParameterInference::PrepareQuery(*QueryIn(*statement));
    duckdb::Planner planner(context_);
    Plan(planner, std::move(statement));
    for (const auto& [number, parameter] : planner.value_map) {
      if (parameter->return_type.IsValid() && parameter->return_type.IsComplete())
        inference.Note(std::stoul(number) - 1, parameter->return_type);
    }
  }

  // The namespace in which this session finds the tables that a new view names without one. A view can store only one.
  std::optional<std::string> DefaultSpaceOfView(const duckdb::SQLStatement& statement) {
    const auto* create = dynamic_cast<const duckdb::CreateStatement*>(&statement);
    const auto* view = create != nullptr ? dynamic_cast<const duckdb::CreateViewInfo*>(create->info.get()) : nullptr;
    std::optional<std::string> space;
    if (view == nullptr) return space;
    QualifyTables(*view->query->node->Copy(), [&](const std::string& name) {
      const Relation* relation = session_.relations(context_).Find("", name);
      if (relation != nullptr && std::exchange(space, relation->name.space).value_or(relation->name.space) != space)
        throw SqlError(pgwire::state::kFeatureNotSupported, "the view's tables without a schema are in several schemas",
                       "Write each with its schema, like " + relation->name.ToString() + ".");
      return "";
    });
    return space;
  }

  Reply ChangeView(const duckdb::SQLStatement& statement) {
    const std::optional<std::string> default_space = DefaultSpaceOfView(statement);
    const std::vector<std::string>& path = session_.relations(context_).search_path();
    if (!path.empty())
      duckdb::ClientData::Get(context_).catalog_search_path->Set({kLakeCatalogName, path[0]},
                                                                 duckdb::CatalogSetPathType::SET_DIRECTLY);
    Bind([&] {
      try {
        if (RunViewStatement(context_, statement, database_.environment(), kPostgresDialect, default_space)) return;
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::kOvertaken) throw SqlError("42P07", error.what(), error.hint());
        throw;
      }
      throw SqlError(pgwire::state::kFeatureNotSupported, "this port has no temporary views");
    });
    return {};
  }

  std::vector<pgwire::Column> ColumnsOf(const duckdb::vector<std::string>& names,
                                        const duckdb::vector<duckdb::LogicalType>& types) const {
    if (is_plan_) return {{"QUERY PLAN"}};
    if (names.size() > kColumnsMax)
      throw SqlError(pgwire::state::kProgramLimitExceeded, fmt::format("a result may have {} columns", kColumnsMax));
    std::vector<pgwire::Column> columns;
    for (size_t i = 0; i < names.size(); ++i) columns.push_back(ColumnOf(names[i], types[i]));
    return columns;
  }

  void StartEncoding(const std::vector<pgwire::Column>& columns) {
    const auto is_alike = [](const pgwire::Column& one, const pgwire::Column& other) {
      return one.name == other.name && one.type == other.type;
    };
    if (!query_.promised_columns.empty() && !std::ranges::equal(columns, query_.promised_columns, is_alike))
      throw SqlError(pgwire::state::kFeatureNotSupported, pgwire::kColumnsChanged);
    for (size_t i = 0; i < columns.size(); ++i)
      encoders_.emplace_back(context_, result_->types[i], query_.format.IsBinary(i), session_.zone());
    writer_.emplace(query_.format, columns);
  }

  void LoadChunk() {
    chunk_ = result_->Fetch();
    if (result_->HasError()) throw SqlErrorOf(result_->GetErrorObject());
    next_row_ = 0;
    if (!chunk_ || chunk_->size() == 0) {
      result_ = nullptr;
    } else if (is_plan_) {
      LoadPlanLines();
    } else {
      for (size_t i = 0; i < encoders_.size(); ++i) encoders_[i].Load(chunk_->data[i], chunk_->size());
    }
  }

  // DuckDB gives a plan as one drawing, and PostgreSQL as a row for each line.
  void LoadPlanLines() {
    const std::vector<std::string> lines = absl::StrSplit(chunk_->GetValue(1, 0).ToString(), '\n', absl::SkipEmpty());
    chunk_ = duckdb::make_uniq<duckdb::DataChunk>();
    chunk_->Initialize(context_, {duckdb::LogicalType::VARCHAR}, lines.size() + 1);
    for (const auto& [row, line] : std::views::enumerate(lines)) chunk_->SetValue(0, row, line);
    chunk_->SetCardinality(lines.size());
    encoders_[0].Load(chunk_->data[0], lines.size());
  }

  Database& database_;
  table::TableReader& reader_;
  const pgwire::Query query_;
  const std::unique_ptr<duckdb::Connection> connection_;
  duckdb::ClientContext& context_ = *connection_->context;
  SessionState& session_ = SessionState::Of(context_);
  bool is_plan_ = false;
  duckdb::unique_ptr<duckdb::QueryResult> result_;  // Null after the last row.
  duckdb::unique_ptr<duckdb::DataChunk> chunk_;
  duckdb::idx_t next_row_ = 0;
  std::vector<ColumnEncoder> encoders_;
  std::optional<pgwire::RowWriter> writer_;
};

Cursor::Cursor(Database& database, table::TableReader& reader, pgwire::Query query)
    : execution_(std::make_unique<Execution>(database, reader, std::move(query))) {}
Cursor::~Cursor() = default;

Reply Cursor::Describe() {
  return WithSqlErrors([&] { return execution_->Describe(); });
}
Reply Cursor::Open() {
  return WithSqlErrors([&] { return execution_->Open(); });
}
Reply Cursor::Fetch() {
  return WithSqlErrors([&] { return execution_->Fetch(); });
}
bool Cursor::has_more_rows() const { return execution_->has_more_rows(); }
void Cursor::Interrupt() { execution_->Interrupt(); }

}  // namespace meltrun::sql::postgres
