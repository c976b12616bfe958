#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>
#include <utility>

#include "base/properties.h"

namespace meltrun {

// Converts between Json and C++ values as nlohmann does, except for integers.
template <class T, class = void>
struct JsonSerializer : nlohmann::adl_serializer<T> {};

// Reading an integer throws unless the number fits exactly. nlohmann would cast, and read 2.5 or 4294967298 as the int
// 2.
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

// The JSON value type for metadata and reports; source records go through simdjson instead. Members keep their order.
using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t, uint64_t, double,
                                  std::allocator, JsonSerializer>;

// Equivalent to Json::parse, but several times faster on a large document.
Json ParseJson(std::string_view text);
// Serializes `json`, on one line unless `indent` is given. Invalid UTF-8 becomes U+FFFD, where Json::dump would throw.
std::string JsonText(const Json& json, int indent = -1);

// Parses one of meltrun's own table properties, which is a JSON object with "version": 1. Throws an error that names
// the property if it is missing, is malformed or has another version.
Json VersionedProperty(const Properties& properties, const std::string& name);

// Returns the member `name`, or nullptr if it is absent or null. The two mean the same in every format that meltrun
// reads.
inline const Json* FindMember(const Json& object, std::string_view name) {
  const auto member = object.find(name);
  return member == object.end() || member->is_null() ? nullptr : &*member;
}

// Returns the member `name` as a T, or nullopt if it is absent or null.
template <class T>
std::optional<T> OptionalMember(const Json& object, std::string_view name) {
  const Json* member = FindMember(object, name);
  return member ? std::optional<T>(member->get<T>()) : std::nullopt;
}

// Returns the object member `name` as properties, with each value as text. An absent member gives no properties.
inline Properties PropertiesIn(const Json& object, std::string_view name) {
  Properties properties;
  const Json* member = FindMember(object, name);
  if (member == nullptr) return properties;
  for (const auto& [key, value] : member->items())
    properties[key] = value.is_string() ? value.get<std::string>() : value.dump();
  return properties;
}

// Returns the members of `object` that are not in `known`, so that they can be written back unchanged.
inline Json OtherMembers(const Json& object, std::initializer_list<std::string_view> known) {
  Json others = Json::object();
  for (const auto& [name, value] : object.items()) {
    if (std::ranges::find(known, name) == known.end()) others[name] = value;
  }
  return others;
}

}  // namespace meltrun
