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

std::string TextProperty(const Properties& properties, std::string_view name, std::string_view fallback = "");
// Names the property and its value. The `hint` says what it takes.
Error WrongProperty(const Properties& properties, std::string_view name, std::string hint);
// These throw, naming the property, if its value has another form.
int64_t IntegerProperty(const Properties& properties, std::string_view name, int64_t fallback);
bool BooleanProperty(const Properties& properties, std::string_view name, bool fallback);
int64_t IntegerProperty(const Properties& properties, std::string_view name, int64_t fallback, int64_t least);
// From 0 to `most`.
double NumberProperty(const Properties& properties, std::string_view name, double fallback, double most);
// A number with its unit, or a bare one that counts `unit`. A negative number stands for none.
std::optional<Millis> DurationProperty(const Properties& properties, std::string_view name,
                                       std::optional<Millis> fallback, Millis unit = Millis(1));
// One of `words` in any letter case, the first by default. Gives its index.
size_t WordProperty(const Properties& properties, std::string_view name, const std::vector<std::string>& words);

// Both sets of properties. Where they differ, `stronger` wins.
Properties Overlaid(Properties weaker, const Properties& stronger);

}  // namespace meltrun
