#include "iceberg/type.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/datetime.h"
#include "base/error.h"
#include "base/text.h"

namespace meltrun::iceberg {
namespace {

void CollectPaths(const Type& type, const FieldPath& parent, std::vector<FieldPath>& paths) {
  for (int i = 0; const Field& field : type.fields) {
    FieldPath path{&field, parent.indexes, parent.field ? parent.name + "." + field.name : field.name};
    path.indexes.push_back(i++);
    paths.push_back(path);
    if (field.type.id == TypeId::kStruct) CollectPaths(field.type, path, paths);
  }
}

}  // namespace

Type Type::Decimal(int precision, int scale) { return {.id = TypeId::kDecimal, .size = precision, .scale = scale}; }

Type Type::Struct(std::vector<Field> members) { return {.id = TypeId::kStruct, .fields = std::move(members)}; }

Type Type::List(Field element) {
  element.name = "element";
  return {.id = TypeId::kList, .fields = {std::move(element)}};
}

Type Type::Map(Field key, Field value) {
  key.name = "key";
  key.required = true;
  value.name = "value";
  return {.id = TypeId::kMap, .fields = {std::move(key), std::move(value)}};
}

int64_t Type::time_unit() const {
  if (id == TypeId::kDate) return kDay;
  return id == TypeId::kTimestampNs || id == TypeId::kTimestampTzNs ? 1 : kMicrosecond;
}

const Field* Type::Child(std::string_view name) const {
  const auto field = FindNamed(fields, name, &Field::name);
  return field == fields.end() ? nullptr : &*field;
}

Field* Type::Child(std::string_view name) { return const_cast<Field*>(std::as_const(*this).Child(name)); }

const Field* Type::Child(int field_id) const {
  const auto field = std::ranges::find(fields, field_id, &Field::id);
  return field == fields.end() ? nullptr : &*field;
}

std::vector<std::string> Type::ChildNames() const {
  return {std::from_range, fields | std::views::transform(&Field::name)};
}

bool Type::operator==(const Type&) const = default;

std::vector<FieldPath> AllPaths(const Type& row) {
  std::vector<FieldPath> paths;
  CollectPaths(row, {}, paths);
  return paths;
}

std::optional<FieldPath> FindPath(const Type& row, int field_id) {
  for (int i = 0; const Field& field : row.fields) {
    if (field.id == field_id) return FieldPath{&field, {i}, field.name};
    if (auto path = field.type.id == TypeId::kStruct ? FindPath(field.type, field_id) : std::nullopt) {
      path->indexes.insert(path->indexes.begin(), i);
      path->name.insert(0, field.name + ".");
      return path;
    }
    ++i;
  }
  return std::nullopt;
}

FieldPath PathOf(const Type& row, int field_id) {
  if (auto path = FindPath(row, field_id)) return *std::move(path);
  throw Error(fmt::format("the table's schema has no field with id {}", field_id));
}

FieldPath PathNamed(const Type& row, std::string_view dotted_name) {
  const std::vector<FieldPath> paths = AllPaths(row);
  if (const auto found = FindNamed(paths, dotted_name, &FieldPath::name); found != paths.end()) return *found;
  const std::vector names(std::from_range, paths | std::views::transform(&FieldPath::name));
  throw Error::Usage(fmt::format("there is no column \"{}\"", dotted_name),
                     SuggestAmong(dotted_name, names, "columns"));
}

Type Select(const Type& row, const std::vector<int>& field_ids) {
  Type selected = Type::Struct({});
  for (const Field& field : row.fields) {
    if (std::ranges::contains(field_ids, field.id)) {
      selected.fields.push_back(field);
    } else if (field.type.id == TypeId::kStruct) {
      Field holder = field;
      holder.type = Select(field.type, field_ids);
      if (!holder.type.fields.empty()) selected.fields.push_back(std::move(holder));
    }
  }
  return selected;
}

bool CanPromote(const Type& from, const Type& to) {
  switch (from.id) {
    case TypeId::kUnknown: return to.id != TypeId::kUnknown;
    case TypeId::kInt: return to.id == TypeId::kLong;
    case TypeId::kFloat: return to.id == TypeId::kDouble;
    case TypeId::kDecimal: return to.id == TypeId::kDecimal && to.scale == from.scale && to.size > from.size;
    default: return false;
  }
}

std::vector<FieldPath> PrimitivePaths(const Type& row) {
  std::vector<FieldPath> paths = AllPaths(row);
  std::erase_if(paths, [](const FieldPath& path) { return path.field->type.is_nested(); });
  return paths;
}

}  // namespace meltrun::iceberg
