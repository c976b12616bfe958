#include "transform/transform.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include "iceberg/arrow_types.h"

namespace meltrun::ingest {

std::optional<iceberg::FieldPath> RowSchema::FindTyped(const std::string& name) const {
  std::vector<std::string> names;
  for (const std::string_view part : absl::StrSplit(name, '.')) {
    names.emplace_back(part);
    if (is_untyped(names)) return std::nullopt;
  }
  for (const iceberg::FieldPath& path : PrimitivePaths(row)) {
    if (path.field->type.id == iceberg::TypeId::kVariant && absl::StartsWithIgnoreCase(name, path.name + "."))
      return path;
  }
  return PathNamed(row, name);
}

FieldPtr RowSchema::SetColumn(const std::string& name, const iceberg::Type& type) {
  iceberg::Field* known = row.Child(name);
  iceberg::Field& field = known != nullptr ? *known : row.fields.emplace_back(iceberg::Field{.name = name});
  field = {.name = field.name,
           .type = type.id == iceberg::TypeId::kUnknown ? iceberg::Type{iceberg::TypeId::kString} : type};
  is_untyped = [others = is_untyped, own = field.name, lacks_type = type.id == iceberg::TypeId::kUnknown](
                   const auto& names) { return absl::EqualsIgnoreCase(names.at(0), own) ? lacks_type : others(names); };
  return ToArrow(field);
}

}  // namespace meltrun::ingest
