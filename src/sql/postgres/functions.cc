#include "sql/postgres/functions.h"

#include <duckdb/function/function_binder.hpp>
#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/planner/expression/bound_cast_expression.hpp>

#include "sql/postgres/errors.h"
#include "sql/postgres/session_state.h"
#include "sql/postgres/value_output.h"

namespace meltrun::sql::postgres {
namespace {

using duckdb::DataChunk;
using duckdb::ExpressionState;
using duckdb::LogicalType;
using duckdb::Vector;
using Call = duckdb::FunctionBindExpressionInput;
using BoundPtr = duckdb::unique_ptr<duckdb::Expression>;
using Id = duckdb::LogicalTypeId;

const LogicalType& TypeOf(const Call& call, size_t argument) { return call.children.at(argument)->return_type; }

BoundPtr CastArgument(Call& call, const LogicalType& type) {
  return duckdb::BoundCastExpression::AddCastToType(call.context, std::move(call.children[0]), type);
}

// Passes the arguments on to a function of DuckDB's.
BoundPtr CallBuiltin(Call& call, const char* name) {
  duckdb::ErrorData error;
  BoundPtr bound = duckdb::FunctionBinder(call.context)
                       .BindScalarFunction(DEFAULT_SCHEMA, name, std::move(call.children), error, /*is_operator=*/true);
  if (!bound) error.Throw();
  return bound;
}

BoundPtr CallOwn(Call& call, duckdb::ScalarFunction function) {
  function.SetFallible();
  return duckdb::FunctionBinder(call.context).BindScalarFunction(std::move(function), std::move(call.children));
}

template <class T, bool kGivesRemainder>
void Divide(DataChunk& arguments, ExpressionState&, Vector& result) {
  duckdb::BinaryExecutor::Execute<T, T, T>(arguments.data[0], arguments.data[1], result, arguments.size(),
                                           [](T a, T b) {
                                             if (b == 0) ThrowThroughDuckDb({"22012", "division by zero"});
                                             if constexpr (std::integral<T>) {
                                               if (b == -1 && kGivesRemainder) return T{0};
                                               if (b == -1 && a == std::numeric_limits<T>::min())
                                                 throw duckdb::OutOfRangeException("integer out of range");
                                               if (kGivesRemainder) return static_cast<T>(a % b);
                                             }
                                             return static_cast<T>(a / b);
                                           });
}

// PostgreSQL's integer types. A HUGEINT stands for a numeric.
bool IsInteger(const LogicalType& type) {
  return type.id() == Id::SQLNULL || (type.IsIntegral() && ColumnOf("", type).type != kNumericOid);
}

// DuckDB divides integers as doubles, and gives null or infinity for a division by zero.
template <bool kGivesRemainder>
BoundPtr BindDivision(Call& call) {
  const char* name = kGivesRemainder ? "%" : "/";
  // A literal of unknown type takes that of the other side.
  const auto is_like = [&](auto test) {
    const auto fits = [&](size_t i) {
      return test(TypeOf(call, i)) || (TypeOf(call, i) == LogicalType::VARCHAR && call.children[i]->IsFoldable());
    };
    return fits(0) && fits(1);
  };
  const auto divide_as = [&]<class T>(const LogicalType& type, T) {
    return CallOwn(call, {std::string("meltrun") + name, {type, type}, type, Divide<T, kGivesRemainder>});
  };
  if (is_like(IsInteger)) {
    const auto is_wide = [&](size_t i) {
      return TypeOf(call, i) == LogicalType::BIGINT || TypeOf(call, i) == LogicalType::UINTEGER;
    };
    return is_wide(0) || is_wide(1) ? divide_as(LogicalType::BIGINT, int64_t{})
                                    : divide_as(LogicalType::INTEGER, int32_t{});
  }
  if (!kGivesRemainder && is_like([](const LogicalType& type) { return type.IsNumeric(); }))
    return divide_as(LogicalType::DOUBLE, double{});
  return CallBuiltin(call, name);
}

// The arguments are a sum, and any value of the type that is summed.
BoundPtr BindSum(Call& call) {
  const bool is_narrow = IsInteger(TypeOf(call, 1)) && TypeOf(call, 1) != LogicalType::BIGINT;
  return is_narrow ? CastArgument(call, LogicalType::BIGINT) : std::move(call.children[0]);
}

// A cast to numeric without a precision, which DuckDB would round to three places.
BoundPtr BindNumeric(Call& call) {
  const LogicalType type = TypeOf(call, 0);
  return CastArgument(call, type.id() == Id::DECIMAL ? type
                            : type.IsIntegral()      ? LogicalType::HUGEINT
                                                     : LogicalType::DOUBLE);
}

void FormatAsText(DataChunk& arguments, ExpressionState& state, Vector& result) {
  ColumnEncoder encoder(state.GetContext(), arguments.data[0].GetType(), /*is_binary=*/false,
                        SessionState::Of(state.GetContext()).zone());
  encoder.Load(arguments.data[0], arguments.size());
  std::string text;
  for (duckdb::idx_t row = 0; row < arguments.size(); ++row, text.clear()) {
    duckdb::FlatVector::SetNull(result, row, !encoder.Append(row, text));
    duckdb::FlatVector::GetData<duckdb::string_t>(result)[row] = duckdb::StringVector::AddString(result, text);
  }
  if (arguments.AllConstant()) result.SetVectorType(duckdb::VectorType::CONSTANT_VECTOR);
}

// A cast to text.
BoundPtr BindText(Call& call) {
  const LogicalType type = TypeOf(call, 0);
  const bool is_alike = type.IsIntegral() || type.id() == Id::VARCHAR || type.id() == Id::BOOLEAN ||
                        type.id() == Id::SQLNULL || type.id() == Id::VARIANT || type.id() == Id::TIMESTAMP_NS;
  if (is_alike) return CastArgument(call, LogicalType::VARCHAR);
  return CallOwn(call, {"meltrun_format", {type}, LogicalType::VARCHAR, FormatAsText});
}

}  // namespace

void RegisterDialectFunctions(duckdb::DatabaseInstance& database) {
  duckdb::ExtensionLoader loader(database, "meltrun");
  // Each of these is replaced as it is bound, so it needs no body.
  const auto add = [&](const char* name, size_t argument_count, duckdb::function_bind_expression_t bind) {
    duckdb::ScalarFunction function(name, duckdb::vector<LogicalType>(argument_count, LogicalType::ANY),
                                    LogicalType::ANY, nullptr);
    function.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
    function.SetBindExpressionCallback(bind);
    loader.RegisterFunction(function);
  };
  add("meltrun_divide", 2, BindDivision<false>);
  add("meltrun_remainder", 2, BindDivision<true>);
  add("meltrun_sum", 2, BindSum);
  add("meltrun_numeric", 1, BindNumeric);
  add("meltrun_text", 1, BindText);
}

}  // namespace meltrun::sql::postgres
