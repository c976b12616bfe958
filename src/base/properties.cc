#include "base/properties.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include "base/error.h"

namespace meltrun {
namespace {

Error WrongProperty(const Properties& properties, std::string_view name, std::string hint) {
  return Error(fmt::format("the property {} is \"{}\"", name, TextProperty(properties, name)), std::move(hint));
}

}  // namespace

std::string TextProperty(const Properties& properties, std::string_view name, std::string_view fallback) {
  const auto found = properties.find(name);
  return found == properties.end() ? std::string(fallback) : found->second;
}

int64_t IntegerProperty(const Properties& properties, std::string_view name, int64_t fallback) {
  if (!properties.contains(name) || absl::SimpleAtoi(TextProperty(properties, name), &fallback)) return fallback;
  throw WrongProperty(properties, name, "It must be a whole number.");
}

bool BooleanProperty(const Properties& properties, std::string_view name, bool fallback) {
  if (!properties.contains(name) || absl::SimpleAtob(TextProperty(properties, name), &fallback)) return fallback;
  throw WrongProperty(properties, name, "It must be true or false.");
}

Properties Overlaid(Properties weaker, const Properties& stronger) {
  for (const auto& [name, value] : stronger) weaker[name] = value;
  return weaker;
}

}  // namespace meltrun
