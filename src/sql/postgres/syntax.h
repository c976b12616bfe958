#pragma once

#include <string>
#include <string_view>

namespace meltrun::sql::postgres {

// The operators that stand for ~ and !~ in the text that DuckDB parses. It would take those for SIMILAR TO.
inline constexpr std::string_view kMatchOperator = "~@";
inline constexpr std::string_view kMismatchOperator = "!~@";

// Respells the tokens of PostgreSQL's SQL that DuckDB's parser would reject, or would read in another way.
std::string ToDuckDbSyntax(std::string_view sql);

}  // namespace meltrun::sql::postgres
