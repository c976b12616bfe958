#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>

namespace meltrun::sql::postgres {

// The name that one of PostgreSQL's operators has in the text that DuckDB parses. DuckDB would reject some, take ~ for
// SIMILAR TO, and give -> and ->> a lower precedence than AND.
constexpr std::string_view RespelledOperator(std::string_view sign) {
  constexpr auto kSpellings = std::to_array<std::pair<std::string_view, std::string_view>>({{"~", "~@"},
                                                                                            {"!~", "!~@"},
                                                                                            {"->", "~>"},
                                                                                            {"->>", "~>>"},
                                                                                            {"#>", "&>"},
                                                                                            {"#>>", "&>>"},
                                                                                            {"?", "&@"},
                                                                                            {"#", "&|"}});
  for (const auto& [written, respelled] : kSpellings) {
    if (sign == written) return respelled;
  }
  return sign;
}

// Respells the tokens of PostgreSQL's SQL that DuckDB's parser would reject, or would read in another way.
std::string ToDuckDbSyntax(std::string_view sql);

}  // namespace meltrun::sql::postgres
