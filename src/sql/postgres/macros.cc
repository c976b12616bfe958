#include "sql/postgres/macros.h"

#include <array>

#include "sql/postgres/syntax.h"
#include "sql/postgres/system_catalog.h"

namespace meltrun::sql::postgres {
namespace {

// The functions whose names start with meltrun_ are in overloads.cc and functions.cc.
constexpr auto kDialectMacros = std::to_array<Macro>({
    // Numbers
    {"mod", 2, R"("meltrun_%"($1, $2))"},
    {"div", 2, "CAST(meltrun_quotient($1 - $1 % if($2 = 0, 1, $2), $2) AS HUGEINT)"},
    {"^", 2, "meltrun_power($1, $2)"},
    {"pow", 2, "meltrun_power($1, $2)"},
    {"power", 2, "meltrun_power($1, $2)"},
    {"|/", 1, "sqrt($1)"},
    {"||/", 1, "cbrt($1)"},
    {RespelledOperator("~"), 1, "~$1"},
    {RespelledOperator("#"), 2, "xor($1, $2)"},
    {"to_hex", 1, "lower(to_hex($1))"},
    {"width_bucket", 4,
     "CAST(CASE WHEN $1 IS NOT NULL THEN "
     "least(greatest(floor(meltrun_quotient(($1 - $2) * $4, $3 - $2)), -1), $4) + 1 END AS INTEGER)"},

    // Text
    {"char_length", 1, "meltrun_length($1)"},
    {"character_length", 1, "meltrun_length($1)"},
    {"strpos", 2, "CAST(strpos($1, $2) AS INTEGER)"},
    {"position", 2, "CAST(strpos($1, $2) AS INTEGER)"},
    {"substr", Macro::kAny, "meltrun_substring(all_)"},
    {"btrim", 1, "trim($1)"},
    {"btrim", 2, "trim($1, $2)"},
    {"lpad", 2, "lpad($1, $2, ' ')"},
    {"rpad", 2, "rpad($1, $2, ' ')"},
    {"overlay", 3, "left($1, $3 - 1) || $2 || substring($1, $3 + length($2))"},
    {"overlay", 4, "left($1, $3 - 1) || $2 || substring($1, $3 + $4)"},
    {"initcap", 1, R"(array_to_string(list_transform(regexp_extract_all($1, '[\pL\pN]+|[^\pL\pN]+'),
                          lambda word_: upper(word_[1]) || lower(word_[2:])), ''))"},
    {"sha256", 1, "unhex(sha256($1))"},
    {"format", Macro::kAny, "meltrun_format_text(list_value(all_))"},
    {"quote_literal", 1, "nullif(meltrun_format_text(['%L', meltrun_text($1)]), 'NULL')"},
    {"quote_nullable", 1, "meltrun_format_text(['%L', meltrun_text($1)])"},
    {"string_to_array", 2,
     "CASE WHEN $1 = '' THEN [] WHEN $2 = '' AND $1 IS NOT NULL THEN [$1] "
     "ELSE string_split($1, coalesce($2, '')) END"},

    // Patterns. The parser makes regexp_full_match() of SIMILAR TO.
    {"~~", 2, R"(like_escape($1, $2, '\'))"},
    {"!~~", 2, R"(not_like_escape($1, $2, '\'))"},
    {"~~*", 2, R"(ilike_escape($1, $2, '\'))"},
    {"!~~*", 2, R"(not_ilike_escape($1, $2, '\'))"},
    {"regexp_full_match", 2, "regexp_full_match($1, meltrun_similar($2), 's')"},
    {RespelledOperator("~"), 2, "regexp_matches($1, meltrun_regex($2), 's')"},
    {RespelledOperator("!~"), 2, "NOT regexp_matches($1, meltrun_regex($2), 's')"},
    {"~*", 2, "regexp_matches($1, meltrun_regex($2), 'si')"},
    {"!~*", 2, "NOT regexp_matches($1, meltrun_regex($2), 'si')"},
    {"regexp_like", 2, "regexp_matches($1, meltrun_regex($2), 's')"},
    {"regexp_like", 3, "regexp_matches($1, meltrun_regex($2), 's' || $3)"},
    {"regexp_replace", 3, R"(regexp_replace($1, meltrun_regex($2), replace($3, '\&', '\0'), 's'))"},
    {"regexp_replace", 4, R"(regexp_replace($1, meltrun_regex($2), replace($3, '\&', '\0'), 's' || $4))"},
    {"regexp_match", 2, "meltrun_matches($1, $2, '')[1]"},
    {"regexp_match", 3, "meltrun_matches($1, $2, $3)[1]"},
    {"regexp_matches", 2, "unnest(meltrun_matches($1, $2, ''))"},
    {"regexp_matches", 3, "unnest(meltrun_matches($1, $2, $3))"},
    {"regexp_count", 2, "meltrun_length(meltrun_matches($1, $2, 'g'))"},
    {"regexp_substr", 2, "meltrun_matches($1, '(' || $2 || ')', '')[1][1]"},
    {"regexp_split_to_table", 2, "unnest(regexp_split_to_array($1, meltrun_regex($2)))"},

    // Dates and times
    {"to_date", 2, "CAST(meltrun_parse_time($1, $2) AS DATE)"},
    {"to_timestamp", 2, "CAST(meltrun_parse_time($1, $2) AS TIMESTAMPTZ)"},
    {"date_trunc", 3, "meltrun_timezone($3, date_trunc($1, meltrun_timezone($3, $2)))"},
    {"date_bin", 3, "time_bucket(CAST($1 AS INTERVAL), meltrun_instant($2), cast_to_type($3, meltrun_instant($2)))"},
    {"statement_timestamp", 0, "now()"},
    {"clock_timestamp", 0, "now()"},

    // Arrays
    {"cardinality", 1, "meltrun_length($1)"},
    {"array_length", 2, "CASE WHEN $2 = 1 THEN nullif(meltrun_length($1), 0) END"},
    {"array_upper", 2, "CASE WHEN $2 = 1 THEN nullif(meltrun_length($1), 0) END"},
    {"array_lower", 2, "CASE WHEN $2 = 1 AND len($1) > 0 THEN 1 END"},
    {"array_remove", 2, "list_filter($1, lambda item_: item_ IS DISTINCT FROM $2)"},
    {"array_replace", 3, "list_transform($1, lambda item_: if(item_ IS DISTINCT FROM $2, item_, $3))"},
    {"array_to_string", 3, "array_to_string(list_transform($1, lambda item_: coalesce(meltrun_text(item_), $3)), $2)"},
    {"generate_series", Macro::kAny, "unnest(generate_series(all_))"},

    // JSON. A name that starts with json_ also stands for the one that starts with jsonb_.
    {RespelledOperator("->"), 2, "json_extract($1, meltrun_json_step($2))"},
    {RespelledOperator("->>"), 2, "json_extract_string($1, meltrun_json_step($2))"},
    {RespelledOperator("?"), 2,
     "list_contains(json_keys($1), $2) OR meltrun_json_contains($1, to_json(CAST($2 AS VARCHAR)))"},
    {"to_jsonb", 1, "to_json($1)"},
    {"json_build_object", Macro::kAny, "json_object(all_)"},
    {"json_build_array", Macro::kAny, "json_array(all_)"},
    {"json_array_length", 1, "CAST(json_array_length($1) AS INTEGER)"},
    {"json_array_elements", 1, "unnest(json_extract($1, '$[*]'))"},
    {"json_array_elements_text", 1, "unnest(json_extract_string($1, '$[*]'))"},
    {"json_object_keys", 1, "unnest(json_keys($1))"},
    {"json_typeof", 1,
     "regexp_replace(replace(lower(json_type($1)), 'varchar', 'string'), 'u?bigint|double', 'number')"},
});

}  // namespace

const Macro* FindMacro(const duckdb::FunctionExpression& call) {
  const auto fits = [&](const Macro& macro) {
    return macro.name == call.function_name &&
           (macro.argument_count == Macro::kAny || macro.argument_count == std::ssize(call.children));
  };
  for (const std::span<const Macro> macros : {std::span<const Macro>(kDialectMacros), SystemMacros()}) {
    if (const auto found = std::ranges::find_if(macros, fits); found != macros.end()) return &*found;
  }
  return nullptr;
}

}  // namespace meltrun::sql::postgres
