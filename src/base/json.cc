#include "base/json.h"

#include <simdjson.h>

#include "base/error.h"

namespace meltrun {
namespace {

// Knowing each object's size spares the copies that an ordered one makes as it grows.
Json JsonOf(simdjson::dom::element element) {
  using Kind = simdjson::dom::element_type;
  switch (element.type()) {
    case Kind::OBJECT: {
      Json::object_t members;
      members.reserve(simdjson::dom::object(element).size());
      for (const auto [name, value] : simdjson::dom::object(element)) members.emplace_back(name, JsonOf(value));
      return members;
    }
    case Kind::ARRAY: {
      Json::array_t items;
      for (const simdjson::dom::element item : simdjson::dom::array(element)) items.push_back(JsonOf(item));
      return items;
    }
    case Kind::STRING: return std::string_view(element);
    case Kind::INT64: return static_cast<int64_t>(element);
    case Kind::UINT64: return static_cast<uint64_t>(element);
    case Kind::DOUBLE: return static_cast<double>(element);
    case Kind::BOOL: return static_cast<bool>(element);
    default: return nullptr;
  }
}

}  // namespace

Json ParseJson(std::string_view text) {
  simdjson::dom::parser parser;
  const auto document = parser.parse(text.data(), text.size());
  // The other parser takes numbers of any size, and its errors say where they are.
  return document.error() == simdjson::SUCCESS ? JsonOf(document.value_unsafe()) : Json::parse(text);
}

std::string JsonText(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

Json VersionedProperty(const Properties& properties, const std::string& name) {
  return At("the table property " + name, [&] {
    Json stored = Json::parse(properties.at(name));
    if (stored.at("version") != 1) throw Error("a later version of meltrun wrote it", "Upgrade meltrun.");
    return stored;
  });
}

}  // namespace meltrun
