#pragma once

#include <string>
#include <string_view>

namespace meltrun::cost {

// The start of an SQL query, with a ? for each literal and quoted name, and without comments, so that it can be stored:
// "from users where email = ? order by 1". It ends early where only a parser could tell literals from the rest.
std::string QueryShape(std::string_view query);

}  // namespace meltrun::cost
