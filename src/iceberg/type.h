#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace meltrun::iceberg {

enum class TypeId {
  kUnknown,
  kBoolean,
  kInt,
  kLong,
  kFloat,
  kDouble,
  kDate,
  kTime,
  kTimestamp,
  kTimestampTz,
  kTimestampNs,
  kTimestampTzNs,
  kString,
  kUuid,
  kBinary,
  kFixed,
  kDecimal,
  kStruct,
  kList,
  kMap,
  kOpaque,  // Variant, geometry and whatever comes later: kept in metadata, never read or written.
};

// For files that name many of them: `using namespace type_ids`.
namespace type_ids {
using enum TypeId;
}

struct Field;

struct Type {
  TypeId id = TypeId::kUnknown;
  int size = 0;  // The length of a fixed type, or the precision of a decimal.
  int scale = 0;
  std::vector<Field> fields;  // A struct's members; a list's element; a map's key and value.
  std::string opaque_name;

  static Type Decimal(int precision, int scale);
  static Type Struct(std::vector<Field> members);
  static Type List(Field element);
  static Type Map(Field key, Field value);

  bool is_nested() const { return id == TypeId::kStruct || id == TypeId::kList || id == TypeId::kMap; }
  bool is_floating() const { return id == TypeId::kFloat || id == TypeId::kDouble; }
  bool is_timestamp() const { return id >= TypeId::kTimestamp && id <= TypeId::kTimestampTzNs; }
  bool has_zone() const { return id == TypeId::kTimestampTz || id == TypeId::kTimestampTzNs; }
  // Of a date, time or timestamp, in nanoseconds.
  int64_t time_unit() const;

  // A direct child. An exact match of the name beats one that differs in case.
  const Field* Child(std::string_view name) const;
  Field* Child(std::string_view name);
  const Field* Child(int field_id) const;
  std::vector<std::string> ChildNames() const;

  bool operator==(const Type&) const;
};

inline constexpr int kNoFieldId = -1;

struct Field {
  int id = kNoFieldId;
  std::string name;
  Type type;
  bool required = false;
  Json attributes = Json::object();  // doc, initial-default, write-default and any others.

  bool operator==(const Field&) const = default;
};

// A primitive or nested field that is reached through structs alone, so a row has one value of it.
struct FieldPath {
  const Field* field = nullptr;
  std::vector<int> indexes;
  std::string name;  // Dotted.
};

std::vector<FieldPath> AllPaths(const Type& row);
std::vector<FieldPath> PrimitivePaths(const Type& row);
std::optional<FieldPath> FindPath(const Type& row, int field_id);
// Throws if there is no such field.
FieldPath PathOf(const Type& row, int field_id);
// Throws a usage error, with a suggestion, if there is no such column.
FieldPath PathNamed(const Type& row, std::string_view dotted_name);
// `row` with only those fields, and the structs that hold them.
Type Select(const Type& row, const std::vector<int>& field_ids);

// Whether Iceberg lets a column change between two different primitive types without rewriting it.
bool CanPromote(const Type& from, const Type& to);

// "decimal(9, 2)", "list<string>", "struct<x: double, y: double>"
std::string ToString(const Type& type);
// Reads what ToString writes, and the usual SQL names. Throws a usage error.
Type ParseType(std::string_view text);
// "name type", as a user declares a column.
Field ParseField(std::string_view text);

Json ToJson(const Type& type);
Type TypeFromJson(const Json& json);

}  // namespace meltrun::iceberg
