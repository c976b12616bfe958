#include "sql/postgres/errors.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <array>

#include "sql/lake_catalog.h"

namespace meltrun::sql::postgres {
namespace {

constexpr const char* kCodeKey = "sqlstate";

// The code of DuckDB's errors of a type whose message has some words.
struct CodeRule {
  duckdb::ExceptionType type;
  std::string_view words;
  const char* code;
};

const char* CodeFor(const duckdb::ErrorData& error) {
  using enum duckdb::ExceptionType;
  constexpr auto kRules = std::to_array<CodeRule>({
      {CATALOG, "Function with name", "42883"},
      {CATALOG, "Type with name", "42704"},
      {CATALOG, "", "42P01"},
      {BINDER, "Referenced column", "42703"},
      {BINDER, "does not have a column", "42703"},
      {BINDER, "referenced before it is defined", "42703"},
      {BINDER, "Referenced table", "42P01"},
      {BINDER, "No function matches", "42883"},
      {BINDER, "Cannot compare", "42883"},
      {BINDER, "best candidate function", "42725"},
      {BINDER, "Ambiguous", "42702"},
      {BINDER, "GROUP BY", "42803"},
      {BINDER, "aggregate", "42803"},
      {BINDER, "", "42000"},
      {PARSER, "Unsupported", "0A000"},
      {PARSER, "", "42601"},
      {SYNTAX, "", "42601"},
      {CONVERSION, "field value out of range", "22008"},
      {CONVERSION, "field format", "22007"},
      {CONVERSION, "out of range", "22003"},
      {CONVERSION, "", "22P02"},
      {OUT_OF_RANGE, "logarithm", "2201E"},
      {OUT_OF_RANGE, "square root", "2201F"},
      {OUT_OF_RANGE, "", "22003"},
      {INVALID_INPUT, "More than one row", "21000"},
      {INVALID_INPUT, "", "22023"},
      {PERMISSION, "", "42501"},
      {INTERRUPT, "", "57014"},
      {OUT_OF_MEMORY, "", "53200"},
      {NOT_IMPLEMENTED, "", "0A000"},
      {IO, "since the transaction began", "40001"},
      {IO, "there is no ", "42P01"},
      {IO, "which meltrun does not run", "0A000"},
      {IO, "", "58030"},
      {INVALID, "bad_alloc", "53200"},
  });
  const auto* rule = std::ranges::find_if(
      kRules, [&](const CodeRule& one) { return one.type == error.Type() && error.RawMessage().contains(one.words); });
  return rule == kRules.end() ? "XX000" : rule->code;
}

}  // namespace

pgwire::SqlError SqlErrorOf(const duckdb::ErrorData& error) {
  // The excerpt that DuckDB adds is of the rewritten text, which the user has never seen.
  const std::string text = absl::StrReplaceAll(error.RawMessage().substr(0, error.RawMessage().find("\n\nLINE ")),
                                               {{std::string(kLakeCatalogName) + ".", ""}});
  const std::pair<std::string, std::string> lines = absl::StrSplit(text, absl::MaxSplits('\n', 1));
  const auto code = error.ExtraInfo().find(kCodeKey);
  return {code != error.ExtraInfo().end() ? code->second : CodeFor(error), lines.first,
          std::string(absl::StripAsciiWhitespace(lines.second))};
}

pgwire::SqlError NotSupported(const std::string& what) {
  return {pgwire::state::kFeatureNotSupported, what + " is not supported"};
}

void ThrowThroughDuckDb(const pgwire::SqlError& error) {
  throw duckdb::Exception({{kCodeKey, error.code()}}, duckdb::ExceptionType::INVALID_INPUT, error.Explanation());
}

}  // namespace meltrun::sql::postgres
