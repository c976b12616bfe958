#include "iceberg/json_value.h"

#include <fmt/format.h>

#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace meltrun::iceberg {
namespace {

template <class Item>
void AppendJoined(std::string& out, std::string_view brackets, int64_t begin, int64_t end, Item append_item) {
  out += brackets[0];
  for (int64_t i = begin; i < end; ++i) {
    if (i > begin) out += ',';
    append_item(i);
  }
  out += brackets[1];
}

void AppendList(std::string& out, const Type& element, const arrow::Array& items, int64_t begin, int64_t end) {
  AppendJoined(out, "[]", begin, end, [&](int64_t item) { AppendAsJson(out, element, items, item); });
}

void AppendMap(std::string& out, const Type& type, const arrow::MapArray& map, int64_t row) {
  const Type& key = type.fields[0].type;
  const Type& value = type.fields[1].type;
  if (key.id == TypeId::kString) {
    return AppendJoined(out, "{}", map.value_offset(row), map.value_offset(row + 1), [&](int64_t item) {
      AppendAsJson(out, key, *map.keys(), item);
      out += ':';
      AppendAsJson(out, value, *map.items(), item);
    });
  }
  out += R"({"keys":)";
  AppendList(out, key, *map.keys(), map.value_offset(row), map.value_offset(row + 1));
  out += R"(,"values":)";
  AppendList(out, value, *map.items(), map.value_offset(row), map.value_offset(row + 1));
  out += '}';
}

bool IsBareInJson(const Type& type, const Literal& value) {
  if (type.is_floating()) return std::isfinite(std::get<double>(value));
  return type.id == TypeId::kBoolean || type.id == TypeId::kInt || type.id == TypeId::kLong ||
         type.id == TypeId::kVariant;
}

}  // namespace

void AppendAsJson(std::string& out, const Type& type, const arrow::Array& array, int64_t row) {
  if (array.IsNull(row)) {
    out += "null";
  } else if (type.id == TypeId::kString) {
    AppendJsonString(out, BytesAt(array, row));
  } else if (type.id == TypeId::kStruct) {
    AppendJoined(out, "{}", 0, std::ssize(type.fields), [&](int64_t i) {
      AppendJsonString(out, type.fields[i].name);
      out += ':';
      AppendAsJson(out, type.fields[i].type, *As<arrow::StructArray>(array).field(static_cast<int>(i)), row);
    });
  } else if (type.id == TypeId::kList) {
    const auto& list = As<arrow::ListArray>(array);
    AppendList(out, type.fields[0].type, *list.values(), list.value_offset(row), list.value_offset(row + 1));
  } else if (type.id == TypeId::kMap) {
    AppendMap(out, type, As<arrow::MapArray>(array), row);
  } else {
    AppendAsJson(out, type, LiteralAt(type, array, row));
  }
}

void AppendAsJson(std::string& out, const Type& type, const Literal& value) {
  if (IsBareInJson(type, value)) {
    out += ToText(type, value);
  } else {
    AppendJsonString(out, ToText(type, value));
  }
}

void AppendDefault(const Type& type, const Json& value, arrow::ArrayBuilder& builder) {
  if (value.is_null()) return Check(builder.AppendNull());
  if (type.id == TypeId::kStruct) {
    Check(As<arrow::StructBuilder>(builder).Append());
    for (int i = 0; const Field& member : type.fields) {
      const Json fallback = member.attributes.value("initial-default", Json());
      AppendDefault(member.type, value.value(std::to_string(member.id), fallback), *builder.child(i++));
    }
  } else if (type.id == TypeId::kList) {
    auto& list = As<arrow::ListBuilder>(builder);
    Check(list.Append());
    for (const Json& item : value) AppendDefault(type.fields[0].type, item, *list.value_builder());
  } else if (type.id == TypeId::kMap) {
    auto& map = As<arrow::MapBuilder>(builder);
    Check(map.Append());
    for (size_t i = 0; i < value.at("keys").size(); ++i) {
      AppendDefault(type.fields[0].type, value.at("keys").at(i), *map.key_builder());
      AppendDefault(type.fields[1].type, value.at("values").at(i), *map.item_builder());
    }
  } else {
    const auto literal = FromText(type, value.is_string() ? value.get<std::string>() : value.dump());
    if (!literal) throw Error(fmt::format("the default {} is not a {}", value.dump(), ToString(type)));
    AppendLiteral(type, *literal, builder);
  }
}

std::string CellText(const Type& type, const arrow::Array& column, int64_t row) {
  if (!type.is_nested()) return ToText(type, LiteralAt(type, column, row));
  std::string json;
  AppendAsJson(json, type, column, row);
  return json;
}

}  // namespace meltrun::iceberg
