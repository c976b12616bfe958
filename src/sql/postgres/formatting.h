#pragma once

#include <absl/time/time.h>

#include <duckdb.hpp>
#include <span>

// PostgreSQL's functions that take a template. Each throws an SqlError for a pattern that it does not support.
namespace meltrun::sql::postgres {

// to_char() of a timestamp or an interval. A timestamp with a time zone is shown in `zone`.
duckdb::Value TimeToChar(const duckdb::Value& time, std::string_view format, absl::TimeZone zone);
// to_timestamp(), but the timestamp has no zone.
duckdb::Value TimeFromChar(std::string_view text, std::string_view format);
// to_char() of the number that `digits` spells.
std::string NumberToChar(std::string_view digits, std::string_view format);
// quote_ident().
std::string QuotedIfNeeded(const std::string& name);
// format(). The arguments are strings or nulls, and the first is the template.
duckdb::Value FormatText(std::span<const duckdb::Value> arguments);

}  // namespace meltrun::sql::postgres
