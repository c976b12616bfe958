#include "sql/postgres/functions.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/planner/expression.hpp>

#include "base/json.h"
#include "base/text.h"
#include "sql/postgres/errors.h"
#include "sql/postgres/formatting.h"
#include "sql/postgres/session_state.h"
#include "sql/postgres/value_output.h"

namespace meltrun::sql::postgres {
namespace {

using duckdb::DataChunk;
using duckdb::ExpressionState;
using duckdb::LogicalType;
using duckdb::Value;
using duckdb::Vector;
using Arguments = duckdb::vector<Value>;

// DuckDB divides integers as doubles, and gives null or infinity for a division by zero.
template <class T, bool kGivesRemainder>
T DivideOne(T a, T b) {
  if (b == 0) ThrowThroughDuckDb({"22012", "division by zero"});
  if constexpr (std::integral<T>) {
    if (kGivesRemainder) return b == -1 ? T{0} : a % b;
    if (b == -1 && a == std::numeric_limits<T>::min()) throw duckdb::OutOfRangeException("integer out of range");
  }
  return a / b;
}

template <class T, bool kGivesRemainder>
void Divide(DataChunk& arguments, ExpressionState&, Vector& result) {
  duckdb::BinaryExecutor::Execute<T, T, T>(arguments.data[0], arguments.data[1], result, arguments.size(),
                                           [](T a, T b) { return DivideOne<T, kGivesRemainder>(a, b); });
}

// Makes a division of decimals one of whole numbers, which doubles hold exactly. Otherwise 0.3 / 0.1 would be below 3.
duckdb::unique_ptr<duckdb::FunctionData> BindQuotient(
    duckdb::ClientContext&, duckdb::ScalarFunction& function,
    duckdb::vector<duckdb::unique_ptr<duckdb::Expression>>& operands) {
  uint8_t scale = 0;
  for (const auto& operand : operands) {
    const LogicalType& type = operand->return_type;
    if (type.IsFloating()) return nullptr;
    if (type.id() == duckdb::LogicalTypeId::DECIMAL) scale = std::max(scale, duckdb::DecimalType::GetScale(type));
  }
  function.SetFunctionCallback([factor = std::pow(10, scale)](DataChunk& arguments, ExpressionState&, Vector& result) {
    duckdb::BinaryExecutor::Execute<double, double, double>(
        arguments.data[0], arguments.data[1], result, arguments.size(),
        [=](double a, double b) { return DivideOne<double, false>(std::rint(a * factor), std::rint(b * factor)); });
  });
  return nullptr;
}

// Cuts a double to a number of places as if it were a numeric. The double nearest to 1.005 is below that number, and
// must still round to 1.01.
template <bool kRounds>
void ToPlaces(DataChunk& arguments, ExpressionState&, Vector& result) {
  const auto cut = [](double value, int64_t places) {
    const double factor = std::pow(10, places);
    double scaled = value * factor;
    if (!std::isfinite(scaled) || factor == 0) return factor == 0 ? 0 : value;
    if (std::abs(scaled) < 1e14) scaled *= 1 + 4 * std::numeric_limits<double>::epsilon();
    return (kRounds ? std::round(scaled) : std::trunc(scaled)) / factor;
  };
  duckdb::BinaryExecutor::Execute<double, int64_t, double>(arguments.data[0], arguments.data[1], result,
                                                           arguments.size(), cut);
}

void Power(DataChunk& arguments, ExpressionState&, Vector& result) {
  const auto power = [](double base, double exponent) {
    if ((base == 0 && exponent < 0) || (base < 0 && exponent > std::floor(exponent)))
      ThrowThroughDuckDb({"2201F", fmt::format("{} raised to the power of {} is undefined", base, exponent)});
    return std::pow(base, exponent);
  };
  duckdb::BinaryExecutor::Execute<double, double, double>(arguments.data[0], arguments.data[1], result,
                                                          arguments.size(), power);
}

void WithoutFraction(DataChunk& arguments, ExpressionState&, Vector& result) {
  using duckdb::string_t;
  duckdb::UnaryExecutor::Execute<string_t, string_t>(arguments.data[0], result, arguments.size(), [](string_t text) {
    WithSqlState([&] { RejectFraction({text.GetData(), text.GetSize()}); });
    return text;
  });
  duckdb::StringVector::AddHeapReference(result, arguments.data[0]);
}

// Gives the text that a client would get for the value.
void EncodeAsText(DataChunk& arguments, ExpressionState& state, Vector& result) {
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

// For a function that needs no more of the session than its time zone.
duckdb::scalar_function_t RowByRow(Value (*compute)(const Arguments&, absl::TimeZone)) {
  return ComputeRowByRow([compute](duckdb::ClientContext& context, const Arguments& arguments) {
    return compute(arguments, SessionState::Of(context).zone());
  });
}

const std::string& StringIn(const Value& value) { return duckdb::StringValue::Get(value); }

// meltrun_slice(text, start, length) is substring(), where a start below 1 is before the text.
Value SliceOfText(const Arguments& arguments, absl::TimeZone) {
  const auto start = arguments[1].GetValue<int32_t>();
  const auto length = arguments[2].GetValue<int32_t>();
  if (length < 0) throw pgwire::SqlError("22011", "negative substring length not allowed");
  const int64_t end = length == INT32_MAX ? INT64_MAX : int64_t{start} + length;
  std::string slice;
  int64_t position = 0;
  for (const char byte : StringIn(arguments[0])) {
    if ((byte & 0xC0) != 0x80) ++position;  // The first byte of a character in UTF-8.
    if (position >= start && position < end) slice += byte;
  }
  return slice;
}

std::string AsRe2(std::string_view pattern) {
  return absl::StrReplaceAll(pattern, {{R"(\\)", R"(\\)"},
                                       {R"(\y)", R"(\b)"},
                                       {R"(\m)", R"(\b)"},
                                       {R"(\M)", R"(\b)"},
                                       {R"(\Y)", R"(\B)"},
                                       {R"(\Z)", R"(\z)"},
                                       {R"(\b)", R"(\x08)"}});
}

// meltrun_similar(pattern) turns the pattern of SIMILAR TO into a regular expression.
Value SimilarAsRegex(const Arguments& arguments, absl::TimeZone) {
  std::string regex;
  bool is_escaped = false;
  bool is_in_brackets = false;
  for (const char c : StringIn(arguments[0])) {
    if (is_escaped || is_in_brackets || !std::string_view("%_.^$").contains(c)) {
      regex += c;
    } else {
      regex += c == '%' ? ".*" : c == '_' ? "." : std::string{'\\', c};
    }
    if (!is_escaped && (c == '[' || c == ']')) is_in_brackets = c == '[';
    is_escaped = !is_escaped && c == '\\';
  }
  return AsRe2(regex);
}

// meltrun_matches(text, pattern, flags) gives the rows of regexp_matches() as a list.
Value RegexMatches(const Arguments& arguments, absl::TimeZone) {
  const std::string& text = StringIn(arguments[0]);
  const std::string& flags = StringIn(arguments[2]);
  if (flags.find_first_not_of("gics") != std::string::npos) throw NotSupported("a flag other than g, i, c and s");
  const std::string pattern = (flags.contains('i') ? "(?si)" : "(?s)") + AsRe2(StringIn(arguments[1]));
  thread_local std::unique_ptr<RE2> regex;  // The next row is likely to have the same pattern.
  if (!regex || regex->pattern() != pattern) regex = std::make_unique<RE2>(pattern, RE2::Quiet);
  if (!regex->ok()) throw pgwire::SqlError("2201B", "invalid regular expression: " + regex->error());
  std::vector<std::string_view> groups(regex->NumberOfCapturingGroups() + 1);
  const auto count = static_cast<int>(groups.size());
  Arguments matches;
  for (size_t at = 0;
       at <= text.size() && regex->Match(text, at, text.size(), RE2::UNANCHORED, groups.data(), count);) {
    Arguments match;
    for (const std::string_view group : groups | std::views::drop(count > 1 ? 1 : 0))
      match.push_back(group.data() != nullptr ? Value(std::string(group)) : Value());
    matches.push_back(Value::LIST(LogicalType::VARCHAR, std::move(match)));
    if (!flags.contains('g')) break;
    at = groups[0].data() - text.data() + std::max<size_t>(groups[0].size(), 1);
    while (at < text.size() && (text[at] & 0xC0) == 0x80) ++at;
  }
  return Value::LIST(LogicalType::LIST(LogicalType::VARCHAR), std::move(matches));
}

bool JsonContains(const Json& whole, const Json& part) {
  if (whole.is_object() && part.is_object()) {
    return std::ranges::all_of(part.items(), [&](const auto& member) {
      return whole.contains(member.key()) && JsonContains(whole.at(member.key()), member.value());
    });
  }
  if (!whole.is_array() || !part.is_array()) return whole == part;
  return std::ranges::all_of(part, [&](const Json& wanted) {
    return std::ranges::any_of(whole, [&](const Json& item) { return JsonContains(item, wanted); });
  });
}

// meltrun_json_contains(whole, part) is the operator @>.
Value JsonTextContains(const Arguments& arguments, absl::TimeZone) {
  const Json whole = ParseJson(StringIn(arguments[0]));
  const Json part = ParseJson(StringIn(arguments[1]));
  return Value::BOOLEAN(JsonContains(whole, whole.is_array() && part.is_primitive() ? Json::array({part}) : part));
}

}  // namespace

void RejectFraction(std::string_view text) {
  if (text.find_first_of(".eE") != std::string_view::npos && !text.starts_with("0x"))
    throw pgwire::SqlError("22P02", fmt::format("invalid input syntax for type integer: \"{}\"", Excerpt(text)));
}

duckdb::scalar_function_t ComputeRowByRow(RowComputation compute) {
  return [compute = std::move(compute)](DataChunk& chunk, ExpressionState& state, Vector& result) {
    const bool is_constant = chunk.AllConstant();
    Arguments arguments(chunk.ColumnCount());
    for (duckdb::idx_t row = 0; row < (is_constant ? 1 : chunk.size()); ++row) {
      for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = chunk.data[i].GetValue(row);
      const bool has_null = std::ranges::any_of(arguments, &Value::IsNull);
      result.SetValue(row, has_null ? Value() : WithSqlState([&] { return compute(state.GetContext(), arguments); }));
    }
    if (is_constant) result.SetVectorType(duckdb::VectorType::CONSTANT_VECTOR);
  };
}

void RegisterDialectFunctions(duckdb::DatabaseInstance& database) {
  const LogicalType text = LogicalType::VARCHAR;
  const LogicalType int4 = LogicalType::INTEGER;
  const LogicalType int8 = LogicalType::BIGINT;
  const LogicalType real = LogicalType::DOUBLE;
  duckdb::ExtensionLoader loader(database, "meltrun");
  const auto add = [&](const char* name, std::initializer_list<duckdb::ScalarFunction> overloads) {
    duckdb::ScalarFunctionSet set(name);
    for (duckdb::ScalarFunction function : overloads) {
      function.SetFallible();
      set.AddFunction(std::move(function));
    }
    loader.RegisterFunction(std::move(set));
  };
  add("meltrun_divide", {{{int4, int4}, int4, Divide<int32_t, false>},
                         {{int8, int8}, int8, Divide<int64_t, false>},
                         {{real, real}, real, Divide<double, false>}});
  // The name marks a double that would be a numeric in PostgreSQL.
  add("meltrun_quotient", {{{real, real}, real, Divide<double, false>, BindQuotient}});
  add("meltrun_remainder", {{{int4, int4}, int4, Divide<int32_t, true>}, {{int8, int8}, int8, Divide<int64_t, true>}});
  add("meltrun_round_double", {{{real, int8}, real, ToPlaces<true>}});
  add("meltrun_trunc_double", {{{real, int8}, real, ToPlaces<false>}});
  add("meltrun_power", {{{real, real}, real, Power}});
  add("meltrun_without_fraction", {{{text}, text, WithoutFraction}});
  add("meltrun_as_text", {{{LogicalType::ANY}, text, EncodeAsText}});
  add("meltrun_slice", {{{text, int8, int8}, text, RowByRow(SliceOfText)}});
  add("meltrun_similar", {{{text}, text, RowByRow(SimilarAsRegex)}});
  add("meltrun_matches", {{{text, text, text}, LogicalType::LIST(LogicalType::LIST(text)), RowByRow(RegexMatches)}});
  add("meltrun_json_contains", {{{text, text}, LogicalType::BOOLEAN, RowByRow(JsonTextContains)}});

  const auto regex = RowByRow([](const Arguments& in, absl::TimeZone) { return Value(AsRe2(StringIn(in[0]))); });
  add("meltrun_regex", {{{text}, text, regex}});
  const auto refuse =
      RowByRow([](const Arguments& in, absl::TimeZone) -> Value { throw NotSupported(StringIn(in[0])); });
  add("meltrun_refuse", {{{text}, text, refuse}});
  const auto format_text =
      RowByRow([](const Arguments& in, absl::TimeZone) { return FormatText(duckdb::ListValue::GetChildren(in[0])); });
  add("meltrun_format_text", {{{LogicalType::LIST(text)}, text, format_text}});
  const auto format_number = RowByRow(
      [](const Arguments& in, absl::TimeZone) { return Value(NumberToChar(StringIn(in[0]), StringIn(in[1]))); });
  add("meltrun_format_number", {{{text, text}, text, format_number}});
  const auto format_time =
      RowByRow([](const Arguments& in, absl::TimeZone zone) { return TimeToChar(in[0], StringIn(in[1]), zone); });
  add("meltrun_format_time", {{{LogicalType::TIMESTAMP, text}, text, format_time},
                              {{LogicalType::TIMESTAMP_TZ, text}, text, format_time},
                              {{LogicalType::INTERVAL, text}, text, format_time}});
  const auto parse_time =
      RowByRow([](const Arguments& in, absl::TimeZone) { return TimeFromChar(StringIn(in[0]), StringIn(in[1])); });
  add("meltrun_parse_time", {{{text, text}, LogicalType::TIMESTAMP, parse_time}});
}

}  // namespace meltrun::sql::postgres
