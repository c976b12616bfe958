#pragma once

#include <string>
#include <string_view>

namespace meltrun::cost {

// Returns the start of an SQL query in a form that is safe to store, with a ? for each literal and quoted name and
// without comments: "from users where email = ? order by 1". The text ends early where only a parser could recognise
// literals.
std::string QueryShape(std::string_view query);

}  // namespace meltrun::cost
