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
  kVariant,
  kOpaque,  // Geometry and future types: kept in metadata, but their values are never read or written.
};

// `using namespace type_ids` lets a file write kLong for TypeId::kLong.
namespace type_ids {
using enum TypeId;
}

struct Field;

// An Iceberg type. The row type of a table is a struct.
struct Type {
  TypeId id = TypeId::kUnknown;
  int size = 0;  // The length of a fixed type, or the precision of a decimal.
  int scale = 0;
  std::vector<Field> fields;  // A struct's members; a list's element; a map's key and value.
  std::string opaque_name;    // The name of a kOpaque type, as the metadata has it.

  static Type Decimal(int precision, int scale);
  static Type Struct(std::vector<Field> members);
  static Type List(Field element);
  static Type Map(Field key, Field value);

  bool is_nested() const { return id == TypeId::kStruct || id == TypeId::kList || id == TypeId::kMap; }
  // Whether values can be compared and ordered, as those of keys, indexes and partitions must be.
  bool is_comparable() const { return !is_nested() && id != TypeId::kVariant; }
  bool is_floating() const { return id == TypeId::kFloat || id == TypeId::kDouble; }
  bool is_timestamp() const { return id >= TypeId::kTimestamp && id <= TypeId::kTimestampTzNs; }
  bool has_zone() const { return id == TypeId::kTimestampTz || id == TypeId::kTimestampTzNs; }
  // The length in nanoseconds of one unit of a date, time or timestamp value.
  int64_t time_unit() const;

  // These return a direct child, or null if there is none. Names match in any letter case, but an exact match wins.
  const Field* Child(std::string_view name) const;
  Field* Child(std::string_view name);
  const Field* Child(int field_id) const;
  std::vector<std::string> ChildNames() const;

  bool operator==(const Type&) const;
};

inline constexpr int kNoFieldId = -1;

// A column, a member of a struct, a list's element, or a map's key or value.
struct Field {
  int id = kNoFieldId;
  std::string name;
  Type type;
  bool required = false;
  Json attributes = Json::object();  // doc, initial-default, write-default and any others.

  bool operator==(const Field&) const = default;
};

// Locates a field that is reached from the row through structs alone, so that each row has one value of it. `field`
// points into the row type, which must outlive the path.
struct FieldPath {
  const Field* field = nullptr;
  std::vector<int> indexes;  // The child index at each level.
  std::string name;          // Dotted.
};

// Returns the path of every field outside lists and maps, with each struct before its members.
std::vector<FieldPath> AllPaths(const Type& row);
// Like AllPaths, but without the fields that are structs, lists or maps.
std::vector<FieldPath> PrimitivePaths(const Type& row);
std::optional<FieldPath> FindPath(const Type& row, int field_id);
// Like FindPath, but throws if there is no such field.
FieldPath PathOf(const Type& row, int field_id);
// Finds a column by name, in any letter case. Throws a usage error with a suggestion if there is no such column.
FieldPath PathNamed(const Type& row, std::string_view dotted_name);
// Returns `row` with only the fields in `field_ids` and the structs that enclose them.
Type Select(const Type& row, const std::vector<int>& field_ids);

// Whether Iceberg lets a column change between two different primitive types without rewriting it.
bool CanPromote(const Type& from, const Type& to);

// Returns text like "decimal(9, 2)", "list<string>" or "struct<x: double, y: double>".
std::string ToString(const Type& type);
// Parses what ToString writes, and the usual SQL type names. Throws a usage error for anything else.
Type ParseType(std::string_view text);
// Parses a column declaration as users type it, like "price decimal(10,2)".
Field ParseField(std::string_view text);

// These convert to and from the JSON form in table metadata.
Json ToJson(const Type& type);
Type TypeFromJson(const Json& json);

}  // namespace meltrun::iceberg
