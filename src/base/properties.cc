#include "base/properties.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "base/units.h"

namespace meltrun {

Error WrongProperty(const Properties& properties, std::string_view name, std::string hint) {
  return Error(fmt::format("the property {} is \"{}\"", name, TextProperty(properties, name)), std::move(hint));
}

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

int64_t IntegerProperty(const Properties& properties, std::string_view name, int64_t fallback, int64_t least) {
  if (const int64_t value = IntegerProperty(properties, name, fallback); value >= least) return value;
  throw WrongProperty(properties, name, fmt::format("It must be at least {}.", least));
}

double NumberProperty(const Properties& properties, std::string_view name, double fallback, double most) {
  if (!properties.contains(name)) return fallback;
  if (absl::SimpleAtod(TextProperty(properties, name), &fallback) && fallback >= 0 && fallback <= most) return fallback;
  throw WrongProperty(properties, name, fmt::format("It must be a number from 0 to {}.", most));
}

std::optional<Millis> DurationProperty(const Properties& properties, std::string_view name,
                                       std::optional<Millis> fallback, Millis unit) try {
  if (!properties.contains(name)) return fallback;
  int64_t count = 0;
  if (!absl::SimpleAtoi(TextProperty(properties, name), &count)) return ParseDuration(TextProperty(properties, name));
  // The largest number is a common way to say "for ever", and must not overflow when added to a time.
  return count < 0 ? std::nullopt : std::optional(unit * std::min(count, INT64_MAX / 4 / unit.count()));
} catch (const Error&) {
  throw WrongProperty(properties, name,
                      fmt::format("It must be {}a duration like 10s, 5min, 12h or 3d.",
                                  unit == Millis(1) ? "a number of milliseconds, or " : ""));
}

size_t WordProperty(const Properties& properties, std::string_view name, const std::vector<std::string>& words) {
  const auto word = FindNamed(words, TextProperty(properties, name, words[0]));
  if (word != words.end()) return word - words.begin();
  throw WrongProperty(properties, name, fmt::format("It takes {}.", fmt::join(words, ", ")));
}

Properties Overlaid(Properties weaker, const Properties& stronger) {
  for (const auto& [name, value] : stronger) weaker[name] = value;
  return weaker;
}

}  // namespace meltrun
