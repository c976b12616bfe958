#pragma once

#include <map>
#include <string>
#include <string_view>

namespace meltrun {

// The settings of a table, a catalog or a store.
using Properties = std::map<std::string, std::string, std::less<>>;

std::string TextProperty(const Properties& properties, std::string_view name, std::string_view fallback = "");
// These throw, naming the property, if its value has another form.
int64_t IntegerProperty(const Properties& properties, std::string_view name, int64_t fallback);
bool BooleanProperty(const Properties& properties, std::string_view name, bool fallback);

// Both sets of properties. Where they differ, `stronger` wins.
Properties Overlaid(Properties weaker, const Properties& stronger);

}  // namespace meltrun
