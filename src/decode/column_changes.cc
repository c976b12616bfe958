#include "decode/column_changes.h"

#include <fmt/format.h>

namespace meltrun::ingest {
namespace {

using iceberg::Field;
using iceberg::Type;
using namespace iceberg::type_ids;
using Origin = ColumnTraits::Origin;

// An object whose members are data, such as ids, would otherwise add columns without end.
constexpr size_t kInferredColumnsMax = 2000;

bool IsInteger(const Type& type) { return type.id == kInt || type.id == kLong; }

bool Covers(const Type& column, const Type& values) { return column == values || CanPromote(values, column); }

// Whether a column can stay as it is when the source's type becomes `values`. Each value is then checked on its own.
bool CanTake(const Type& column, const Type& values) {
  if (Covers(column, values) || column.id == kVariant) return true;
  if (column.id == kDecimal) return IsInteger(values) || (values.id == kDecimal && values.scale < column.scale);
  if (column.id == kString) return values.id == kUuid || values.id == kTime;
  return column.is_timestamp() && values.is_timestamp() && column.has_zone() == values.has_zone();
}

// The type that an integer column must take when the source changes it to a decimal, for which Iceberg has no
// promotion. Empty if the decimal cannot hold every such integer.
std::optional<Type> WiderNumber(const Type& column, const Type& values) {
  if (values.id != kDecimal) return std::nullopt;
  const int digits = column.id == kInt ? 10 : 19;
  return IsInteger(column) && values.size - values.scale >= digits ? std::optional(values) : std::nullopt;
}

// Whether --schema may change a column from one type to the other. Such a change rewrites the table, and fails if a
// value would be lost.
bool CanRetype(const Type& from, Origin origin, const Type& to) {
  if (from.id == kDecimal) return to.id == kDecimal || to.id == kString;
  if (origin != Origin::kInferred) return false;
  return (from.id == kLong && (to.id == kDouble || to.id == kDecimal || to.id == kString)) ||
         (from.id == kBoolean && to.id == kString);
}

// Whether `policy` lets the schema change that `change` describes be made. Throws if the policy is to stop.
bool Permits(SchemaChanges policy, const std::string& change) {
  if (policy != SchemaChanges::kStop) return policy == SchemaChanges::kEvolve;
  throw Error(change,
              {Remedy::Advice("Change the table's schema first."),
               Remedy::SetOption("follow such changes", "--schema-changes", "evolve"),
               Remedy::SetOption("ignore them", "--schema-changes", "ignore")},
              ErrorKind::kUnsafe);
}

std::string NewColumn(const std::string& path) { return fmt::format("the table has no column {}", path); }

std::string NewType(const std::string& path, const Type& from, const Type& to) {
  return fmt::format("column {} changes from {} to {}", path, ToString(from), ToString(to));
}

// Walks two row types together for MergeColumns.
class ColumnMerger {
 public:
  ColumnMerger(Columns& columns, const Columns& incoming, SchemaChanges policy)
      : columns_(columns), incoming_(incoming), policy_(policy) {}

  void Merge(Type& current, Type type, const std::string& path) {
    const ColumnTraits traits = columns_.TraitsAt(path);
    if (traits.origin == Origin::kUntyped) return Adopt(current, type, path);
    if (current.is_nested() && current.id == type.id) {
      for (const Field& member : type.fields) MergeMember(current, member, ChildPath(path, member.name));
      return;
    }
    ColumnTraits next = incoming_.TraitsAt(path);
    const bool declaring = next.origin == Origin::kDeclared;
    if (traits.origin == Origin::kDeclared && !declaring) {
      // The user's type stands. The events' schema tells only how values are encoded.
      if (next.encoding != ColumnTraits::Encoding::kDefault)
        columns_.traits_by_path[path] = {Origin::kDeclared, next.encoding, next.scale};
      return;
    }
    const bool keeps_scale =
        declaring && traits.encoding == ColumnTraits::Encoding::kUnscaled &&
        (next.encoding == ColumnTraits::Encoding::kDefault || next.encoding == ColumnTraits::Encoding::kBase64);
    if (keeps_scale && traits.origin == Origin::kDeclared && type.id == kDecimal && type.scale != current.scale) {
      throw Error(NewType(path, current, type) + ", and its base64 values do not say their scale",
                  {Remedy::SetOption("read them with the old scale", "--schema",
                                     fmt::format("{} {} base64({})", path, ToString(type), traits.scale)),
                   Remedy::Advice(
                       fmt::format("If they have the new scale from here on, write base64({}) there.", type.scale))});
    }
    if (next.adapts && type.id == kDecimal && current.id == kDecimal) type.scale = current.scale;
    if (CanPromote(current, type)) {
      if (Permits(policy_, NewType(path, current, type))) current = type;
    } else if (const auto wider = declaring ? std::nullopt : WiderNumber(current, type)) {
      if (Permits(policy_, NewType(path, current, *wider))) current = *wider;
    } else if (declaring && !Covers(current, type) && CanRetype(current, traits.origin, type)) {
      current = type;
    } else if (declaring ? !Covers(current, type) : !CanTake(current, type)) {
      throw Error(NewType(path, current, type) + ", which Iceberg cannot follow",
                  "Ingest into a new table from here on, or from the start with a type in --schema that holds both, "
                  "such as string.",
                  ErrorKind::kUnsafe);
    }
    if (keeps_scale || (declaring && next.encoding == ColumnTraits::Encoding::kDefault))
      next = {Origin::kDeclared, traits.encoding, traits.scale};
    columns_.traits_by_path[path] = next;
  }

 private:
  void MergeMember(Type& parent, const Field& member, const std::string& path) {
    if (Field* existing = parent.Child(member.name)) return Merge(existing->type, member.type, path);
    if (!Permits(policy_, NewColumn(path))) return;
    parent.fields.push_back(member);
    Adopt(parent.fields.back().type, member.type, path);
  }

  // Gives the field at `path` the incoming type and traits, in place of its own.
  void Adopt(Type& current, const Type& type, const std::string& path) {
    current = type;
    columns_.traits_by_path.erase(path);
    for (const auto& [own, traits] : incoming_.traits_by_path) {
      if (own == path || own.starts_with(path + ".")) columns_.traits_by_path[own] = traits;
    }
  }

  Columns& columns_;
  const Columns& incoming_;
  SchemaChanges policy_;
};

void RequireName(const std::string& name) {
  if (name.empty()) throw Error("a member of the record has an empty name", {Remedy::EditInput()});
}

// Marks the leaves of `type` as inferred from values. A leaf of unknown type becomes an untyped string.
void MarkInferred(Type& type, const std::string& path, Columns& columns) {
  columns.traits_by_path.erase(path);
  if (!type.is_nested()) columns.traits_by_path[path] = {type.id == kUnknown ? Origin::kUntyped : Origin::kInferred};
  if (type.id == kUnknown) type = {kString};
  for (Field& child : type.fields) {
    RequireName(child.name);
    MarkInferred(child.type, ChildPath(path, child.name), columns);
  }
}

}  // namespace

void MergeColumns(Columns& columns, const Columns& incoming, SchemaChanges policy) {
  ColumnMerger(columns, incoming, policy).Merge(columns.row, incoming.row, "");
}

void SetInferredType(Columns& columns, const LayoutMismatch::NewType& request, SchemaChanges policy) {
  Type* type = &columns.row;
  std::string path;
  for (const std::string& name : request.names) {
    RequireName(name);
    path = ChildPath(path, name);
    if (type->Child(name) == nullptr) {
      Permits(policy, NewColumn(path));
      type->fields.push_back({.name = name});
    }
    type = &type->Child(name)->type;
  }
  const ColumnTraits traits = columns.TraitsAt(path);
  const Origin origin = traits.origin;
  if (traits.adapts) {
    *type = request.type;  // The source's schema has not changed, so the policy has no say.
    return;
  }
  // A first value only reveals a column's type. A value that needs a wider one cannot be ignored.
  if (type->id != kUnknown && origin != Origin::kUntyped) {
    Permits(policy == SchemaChanges::kEvolve ? policy : SchemaChanges::kStop, NewType(path, *type, request.type));
  }
  const bool promotes = type->id != kUnknown && CanPromote(*type, request.type);
  *type = request.type;
  if (!promotes) MarkInferred(*type, path, columns);
  if (columns.traits_by_path.size() > kInferredColumnsMax) {
    throw Error(
        fmt::format("column {} takes the table past {} inferred columns", path, kInferredColumnsMax),
        "If an object's member names are data, ingest into a new table with --schema \"NAME map<string,string>\".");
  }
}

}  // namespace meltrun::ingest
