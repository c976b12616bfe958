#include "transform/where.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <deque>

#include "base/error.h"

namespace meltrun::ingest {
namespace {

void NumberFields(iceberg::Type& type, int& last_id) {
  for (iceberg::Field& field : type.fields) {
    field.id = ++last_id;
    NumberFields(field.type, last_id);
  }
}

}  // namespace

WhereFilter::WhereFilter(const std::string& condition, const RowSchema& input) : RowFilter(input), row_(input.row) {
  int last_id = 0;
  NumberFields(row_, last_id);
  // An untyped field holds only nulls, as does any member of it, and null compares with a literal of any type.
  std::deque<iceberg::Field> untyped;
  const auto resolve = [&](const std::string& dotted_name) {
    std::vector<std::string> names;
    for (const std::string_view name : absl::StrSplit(dotted_name, '.')) {
      names.emplace_back(name);
      if (!input.is_untyped(names)) continue;
      iceberg::FieldPath path = PathNamed(row_, absl::StrJoin(names, "."));
      path.field = &untyped.emplace_back(path.field->id);
      return path;
    }
    return PathNamed(row_, dotted_name);
  };
  predicate_ = At("where", [&] { return iceberg::ParsePredicate(condition, resolve); });
}

std::vector<std::string> WhereFilter::ColumnsIn(const std::string& condition) {
  std::vector<std::string> names;
  const iceberg::Field anything;
  if (condition.empty()) return names;
  iceberg::ParsePredicate(
      condition, [&](const std::string& name) { return iceberg::FieldPath{&anything, {}, names.emplace_back(name)}; });
  return names;
}

}  // namespace meltrun::ingest
