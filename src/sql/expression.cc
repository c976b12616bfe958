#include "sql/expression.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <arrow/array/concatenate.h>

#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/parser/expression/columnref_expression.hpp>
#include <duckdb/parser/expression/constant_expression.hpp>
#include <duckdb/parser/expression/function_expression.hpp>
#include <duckdb/parser/expression/lambda_expression.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/expression/bound_columnref_expression.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>
#include <duckdb/planner/expression/bound_reference_expression.hpp>
#include <duckdb/planner/expression_binder/where_binder.hpp>
#include <duckdb/planner/expression_iterator.hpp>

#include "base/error.h"
#include "base/text.h"
#include "iceberg/arrow_types.h"
#include "sql/chunk_exporter.h"
#include "sql/vectors.h"

namespace meltrun::sql {
namespace {

using ParsedPtr = duckdb::unique_ptr<duckdb::ParsedExpression>;
using BoundPtr = duckdb::unique_ptr<duckdb::Expression>;
using VisitColumn = std::function<void(ParsedPtr& reference, const std::string& dotted_name)>;

// Runs `work`, and rethrows DuckDB's exceptions as errors of that kind.
template <class Work>
auto WithErrorsAs(ErrorKind kind, Work work) {
  try {
    return work();
  } catch (const duckdb::OutOfMemoryException& exception) {
    throw Error(duckdb::ErrorData(exception).RawMessage(), "", ErrorKind::kInternal);
  } catch (const duckdb::Exception& exception) {
    throw Error(duckdb::ErrorData(exception).RawMessage(), "", kind);
  }
}

Error NotDeterministic() {
  return Error::Usage("the expression could give another result for the same row, as random() and now() do",
                      "For the time at which a row arrives, use --metadata-columns _ingested_at.");
}

// Whether the expression reads the clock or a setting in a way that DuckDB does not mark as such.
bool ReadsEnvironment(const duckdb::ParsedExpression& expression) {
  constexpr auto kNames = std::to_array<std::string_view>({"current_date", "current_time", "current_timestamp",
                                                           "localtime", "localtimestamp", "current_localtime",
                                                           "current_localtimestamp", "current_setting", "today"});
  if (expression.GetExpressionClass() == duckdb::ExpressionClass::FUNCTION) {
    const auto& call = expression.Cast<duckdb::FunctionExpression>();
    return std::ranges::contains(kNames, call.function_name) ||
           (call.function_name == "age" && call.children.size() == 1);
  }
  if (expression.GetExpressionClass() != duckdb::ExpressionClass::COLUMN_REF) return false;
  const std::string name = absl::AsciiStrToLower(expression.ToString());
  return name != "today" && std::ranges::contains(kNames, name);
}

ParsedPtr ParseExpression(const std::string& text) {
  auto list = WithErrorsAs(ErrorKind::kUsage, [&] { return duckdb::Parser::ParseExpressionList("(" + text + "\n)"); });
  if (list.size() != 1) throw Error::Usage(fmt::format("\"{}\" is not one expression", Excerpt(text)));
  if (list[0]->HasSubquery() || list[0]->HasParameter())
    throw Error::Usage("the expression can read only its own row, and have no subquery or parameter");
  return std::move(list[0]);
}

// Calls `visit` for each reference to a column. `parameters` are the names that enclosing lambdas have bound.
void VisitColumns(ParsedPtr& expression, std::vector<std::string> parameters, const VisitColumn& visit) {
  using duckdb::ExpressionClass;
  if (ReadsEnvironment(*expression)) throw NotDeterministic();
  if (expression->GetExpressionClass() == ExpressionClass::COLUMN_REF) {
    const auto& names = expression->Cast<duckdb::ColumnRefExpression>().column_names;
    if (FindNamed(parameters, names[0]) == parameters.end()) visit(expression, absl::StrJoin(names, "."));
    return;
  }
  if (expression->GetExpressionClass() == ExpressionClass::LAMBDA) {
    auto& lambda = expression->Cast<duckdb::LambdaExpression>();
    // With a constant on its right, an arrow is the JSON operator.
    if (lambda.expr->GetExpressionClass() != ExpressionClass::CONSTANT) {
      VisitColumns(lambda.lhs, {}, [&](ParsedPtr&, const std::string& name) { parameters.push_back(name); });
      return VisitColumns(lambda.expr, parameters, visit);
    }
  }
  duckdb::ParsedExpressionIterator::EnumerateChildren(
      *expression, [&](ParsedPtr& child) { VisitColumns(child, parameters, visit); });
}

// Reads `names` from the input at `path`. The names that go beyond the path are of members of a variant.
ParsedPtr ReferenceTo(const iceberg::FieldPath& path, const duckdb::vector<std::string>& names) {
  ParsedPtr reference = duckdb::make_uniq<duckdb::ColumnRefExpression>(path.name);
  for (size_t start = 0; const std::string& name : names) {
    if (std::exchange(start, start + name.size() + 1) < path.name.size()) continue;
    duckdb::vector<ParsedPtr> arguments;
    arguments.push_back(std::move(reference));
    arguments.push_back(duckdb::make_uniq<duckdb::ConstantExpression>(duckdb::Value(name)));
    reference = duckdb::make_uniq<duckdb::FunctionExpression>("variant_extract", std::move(arguments));
  }
  return reference;
}

// The database that all expressions are bound in. It has no tables and no threads of its own.
duckdb::DuckDB& ExpressionDatabase() {
  static auto* const kDatabase = [] {
    duckdb::DBConfig config;
    config.SetOptionByName("threads", 1);
    config.SetOptionByName("temp_directory", "");
    for (const char* option : {"autoinstall_known_extensions", "autoload_known_extensions", "enable_external_access"})
      config.SetOptionByName(option, false);
    return new duckdb::DuckDB(nullptr, &config);
  }();
  return *kDatabase;
}

}  // namespace

// The bound expression, with all that DuckDB needs to run it.
class Expression::Program {
 public:
  Program(ParsedPtr parsed, const iceberg::Type& inputs) : inputs_(ToArrow(inputs)) {
    connection_.Query("SET TimeZone = 'UTC'");
    connection_.BeginTransaction();
    const auto types = ImportTypes(context(), inputs);
    const std::vector<std::string> names = inputs.ChildNames();
    const auto binder = duckdb::Binder::CreateBinder(context());
    binder->bind_context.AddGenericBinding(binder->GenerateTableIndex(), "row", {names.begin(), names.end()}, types);
    duckdb::WhereBinder scalars_only(*binder, context());
    scalars_only.target_type = duckdb::LogicalType::INVALID;
    bound_ = scalars_only.Bind(parsed, nullptr, /*root_expression=*/false);
    if (!bound_->IsConsistent()) throw NotDeterministic();
    Prepare(bound_);
    executor_.AddExpression(*bound_);
    feed_ = std::make_unique<VectorFeed>(context(), types);
    exporter_ = std::make_unique<ChunkExporter>(context(), duckdb::vector<duckdb::LogicalType>{bound_->return_type},
                                                duckdb::vector<std::string>{"result"});
  }

  iceberg::Type type() const {
    const bool is_null = bound_->GetExpressionClass() == duckdb::ExpressionClass::BOUND_CONSTANT &&
                         bound_->Cast<duckdb::BoundConstantExpression>().value.IsNull();
    return is_null && !is_typed_null() ? iceberg::Type() : exporter_->RowType().fields[0].type;
  }

  ArrayPtr Run(const arrow::ArrayVector& columns, int64_t rows) {
    arrow::ArrayVector parts;
    duckdb::DataChunk result;
    result.Initialize(context(), {bound_->return_type});
    for (feed_->Load({arrow::RecordBatch::Make(inputs_, rows, columns)}); !feed_->is_drained(); result.Reset()) {
      executor_.Execute(feed_->Next(), result);
      parts.push_back(exporter_->Export(result)->column(0));
    }
    return Unwrap(arrow::Concatenate(parts));
  }

 private:
  duckdb::ClientContext& context() const { return *connection_.context; }

  // DuckDB takes a null of no type for an integer.
  bool is_typed_null() const {
    return bound_->return_type != duckdb::LogicalType::INTEGER && bound_->return_type != duckdb::LogicalType::SQLNULL;
  }

  // Has columns refer to the input chunk, and evaluates constants once, so that a bad one is refused at once.
  void Prepare(BoundPtr& part) {
    if (part->GetExpressionClass() == duckdb::ExpressionClass::BOUND_COLUMN_REF) {
      const duckdb::idx_t column = part->Cast<duckdb::BoundColumnRefExpression>().binding.column_index;
      part = duckdb::make_uniq<duckdb::BoundReferenceExpression>(part->GetName(), part->return_type, column);
    } else if (part->IsFoldable()) {
      part = duckdb::make_uniq<duckdb::BoundConstantExpression>(
          duckdb::ExpressionExecutor::EvaluateScalar(context(), *part));
    } else {
      duckdb::ExpressionIterator::EnumerateChildren(*part, [this](BoundPtr& child) { Prepare(child); });
    }
  }

  const SchemaPtr inputs_;
  duckdb::Connection connection_{ExpressionDatabase()};
  BoundPtr bound_;
  duckdb::ExpressionExecutor executor_{context()};
  std::unique_ptr<VectorFeed> feed_;
  std::unique_ptr<ChunkExporter> exporter_;
};

std::vector<std::string> Expression::ColumnsIn(const std::string& text) {
  std::vector<std::string> names;
  ParsedPtr parsed = ParseExpression(text);
  VisitColumns(parsed, {}, [&](ParsedPtr&, const std::string& name) { names.push_back(name); });
  return names;
}

Expression::Expression(const std::string& text, const FindColumn& find) {
  ParsedPtr parsed = ParseExpression(text);
  iceberg::Type inputs = iceberg::Type::Struct({});
  VisitColumns(parsed, {}, [&](ParsedPtr& reference, const std::string& name) {
    const std::string alias = reference->GetAlias();
    if (const std::optional<iceberg::FieldPath> path = find(name)) {
      if (!std::ranges::contains(input_paths_, path->indexes)) {
        input_paths_.push_back(path->indexes);
        inputs.fields.push_back({.name = path->name, .type = path->field->type});
      }
      reference = ReferenceTo(*path, reference->Cast<duckdb::ColumnRefExpression>().column_names);
    } else {
      reference = duckdb::make_uniq<duckdb::ConstantExpression>(duckdb::Value());
    }
    reference->SetAlias(alias);
  });
  program_ = WithErrorsAs(ErrorKind::kUsage, [&] { return std::make_unique<Program>(std::move(parsed), inputs); });
  type_ = program_->type();
}

Expression::~Expression() = default;

ArrayPtr Expression::Evaluate(const arrow::RecordBatch& rows) const {
  if (rows.num_rows() == 0 || type_.id == iceberg::TypeId::kUnknown)
    return Unwrap(arrow::MakeArrayOfNull(ToArrow(iceberg::Field{.type = type_})->type(), rows.num_rows()));
  arrow::ArrayVector columns;
  for (const std::vector<int>& path : input_paths_) columns.push_back(iceberg::ColumnAt(rows, {.indexes = path}));
  return WithErrorsAs(ErrorKind::kFailed, [&] { return program_->Run(columns, rows.num_rows()); });
}

}  // namespace meltrun::sql
