#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>
#include <utility>

#include "base/properties.h"

namespace meltrun {

template <class T, class = void>
struct JsonSerializer : nlohmann::adl_serializer<T> {};

// The library would cast, and so read 2.5 or 4294967298 as the int 2.
template <std::integral T>
  requires(sizeof(T) > 1)
struct JsonSerializer<T> : nlohmann::adl_serializer<T> {
  template <class Document>
  static void from_json(const Document& json, T& value) {  // NOLINT(readability-identifier-naming)
    const auto take = [&](auto number) {
      value = static_cast<T>(number);
      return std::in_range<T>(number);
    };
    if (json.is_number_unsigned()) {
      if (take(*json.template get_ptr<const uint64_t*>())) return;
    } else if (json.is_number_integer()) {
      if (take(*json.template get_ptr<const int64_t*>())) return;
    } else if (const double* real = json.template get_ptr<const double*>()) {
      if (std::abs(*real) < 0x1p53 && *real == std::trunc(*real) && take(static_cast<int64_t>(*real))) return;
    }
    const std::string found = json.is_number() ? json.dump() : json.type_name();
    throw Document::out_of_range::create(406, found + " is not an integer within its range", nullptr);
  }
};

// For metadata and reports. Records go through simdjson instead. Members keep their order.
using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t, uint64_t, double,
                                  std::allocator, JsonSerializer>;

// As Json::parse, and several times faster on a large document.
Json ParseJson(std::string_view text);
// On one line, unless there is an `indent`. It writes U+FFFD for what is not UTF-8, where Json::dump would throw.
std::string JsonText(const Json& json, int indent = -1);

// One of meltrun's own, which is an object with the "version" 1. Throws, naming it, for any other.
Json VersionedProperty(const Properties& properties, const std::string& name);

// A member that is absent and one that is null mean the same in every format that meltrun reads.
inline const Json* FindMember(const Json& object, std::string_view name) {
  const auto member = object.find(name);
  return member == object.end() || member->is_null() ? nullptr : &*member;
}

template <class T>
std::optional<T> OptionalMember(const Json& object, std::string_view name) {
  const Json* member = FindMember(object, name);
  return member ? std::optional<T>(member->get<T>()) : std::nullopt;
}

// The member `name`, which is an object if it is there, with each value as text.
inline Properties PropertiesIn(const Json& object, std::string_view name) {
  Properties properties;
  const Json* member = FindMember(object, name);
  if (member == nullptr) return properties;
  for (const auto& [key, value] : member->items())
    properties[key] = value.is_string() ? value.get<std::string>() : value.dump();
  return properties;
}

// The members of `object` other than `known`, to be written back untouched.
inline Json OtherMembers(const Json& object, std::initializer_list<std::string_view> known) {
  Json others = Json::object();
  for (const auto& [name, value] : object.items()) {
    if (std::ranges::find(known, name) == known.end()) others[name] = value;
  }
  return others;
}

}  // namespace meltrun
