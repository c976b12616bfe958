#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/error.h"

namespace meltrun {

// The settings of a table, a catalog or a store.
using Properties = std::map<std::string, std::string, std::less<>>;

// Returns the value of the property `name`, or `fallback` if it is not set.
std::string TextProperty(const Properties& properties, std::string_view name, std::string_view fallback = "");
// Returns the error for a property with an invalid value. `hint` says which values are valid.
Error WrongProperty(const Properties& properties, std::string_view name, std::string hint);
// The functions below parse the property `name`. They return `fallback` if it is not set, and throw WrongProperty if
// its value is malformed or out of range.
int64_t IntegerProperty(const Properties& properties, std::string_view name, int64_t fallback);
bool BooleanProperty(const Properties& properties, std::string_view name, bool fallback);
int64_t IntegerProperty(const Properties& properties, std::string_view name, int64_t fallback, int64_t least);
// Accepts a number from 0 to `most`.
double NumberProperty(const Properties& properties, std::string_view name, double fallback, double most);
// Accepts a duration like "10s", or a bare integer that counts `unit`. A negative integer gives nullopt.
std::optional<Millis> DurationProperty(const Properties& properties, std::string_view name,
                                       std::optional<Millis> fallback, Millis unit = Millis(1));
// Accepts one of `words` in any letter case, and returns its index: 0 if the property is not set.
size_t WordProperty(const Properties& properties, std::string_view name, const std::vector<std::string>& words);

// Returns the union of both sets of properties. Where both have a name, the value in `stronger` wins.
Properties Overlaid(Properties weaker, const Properties& stronger);

}  // namespace meltrun
