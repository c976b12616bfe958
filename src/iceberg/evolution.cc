#include "iceberg/evolution.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "iceberg/sort_order.h"

namespace meltrun::iceberg {
namespace {

bool NeedsReplacing(const Type& current, const Type& wanted) {
  if (!current.is_nested() && !wanted.is_nested()) {
    return current != wanted && !CanPromote(current, wanted) && !CanPromote(wanted, current);
  }
  if (current.id != wanted.id) return true;
  // A struct's member can be replaced alone, but a list's element only with the list.
  return current.id != TypeId::kStruct &&
         !std::ranges::equal(current.fields, wanted.fields, std::not_fn(NeedsReplacing), &Field::type, &Field::type);
}

// Merges a wanted row type into the current one by field name, and assigns ids to the new fields.
class RowTypeMerger {
 public:
  explicit RowTypeMerger(int& last_column_id) : last_column_id_(last_column_id) {}

  void Merge(Type& current, const Type& wanted) {
    if (CanPromote(current, wanted)) current = wanted;
    std::vector<size_t> fresh;
    for (const Field& member : wanted.fields) {
      Field* existing = current.Child(member.name);
      if (existing == nullptr) {
        fresh.push_back(current.fields.size());
        current.fields.push_back(member);
      } else if (NeedsReplacing(existing->type, member.type)) {
        replaced_ids.push_back(existing->id);
        fresh.push_back(existing - current.fields.data());
        existing->type = member.type;
        // The rewrite stores the defaults, which are written in the old type.
        for (const char* name : {kInitialDefault, "write-default"}) existing->attributes.erase(name);
      } else {
        Merge(existing->type, member.type);
      }
    }
    // Siblings before children, which is the order in which other implementations number a new table.
    for (const size_t i : fresh) current.fields[i].id = ++last_column_id_;
    for (const size_t i : fresh) NumberChildren(current.fields[i].type);
  }

  std::vector<int> replaced_ids;

 private:
  void NumberChildren(Type& type) {
    for (Field& child : type.fields) child.id = ++last_column_id_;
    for (Field& child : type.fields) NumberChildren(child.type);
  }

  int& last_column_id_;
};

bool IsUsedForLayout(const TableMetadata& table, int field_id) {
  const auto uses_it = [&](const auto& fields) {
    return std::ranges::any_of(fields, [&](const auto& field) { return field.source_id == field_id; });
  };
  return std::ranges::any_of(table.specs, uses_it, &PartitionSpec::fields) ||
         std::ranges::any_of(SortOrders(table) | std::views::values, uses_it);
}

void RefuseIfPartitionedBy(const TableMetadata& table, int replaced_id) {
  for (const PartitionSpec& spec : table.specs) {
    if (!std::ranges::contains(spec.fields, replaced_id, &PartitionField::source_id)) continue;
    throw Error(fmt::format("column {} cannot change its type, because it is used for partitioning",
                            PathOf(table.schema().row, replaced_id).name),
                "Ingest into a new table, and declare the column's type with --schema.");
  }
}

bool HasVariant(const Type& type) {
  return type.id == TypeId::kVariant || std::ranges::any_of(type.fields, HasVariant, &Field::type);
}

}  // namespace

std::vector<int> EvolveSchema(TableMetadata& table, const Type& wanted) {
  Schema next = table.schema();
  RowTypeMerger merger(table.last_column_id);
  merger.Merge(next.row, wanted);
  if (next.row == table.schema().row) return {};
  for (const int id : merger.replaced_ids) RefuseIfPartitionedBy(table, id);
  for (int& id : next.identifier_ids) id = PathNamed(next.row, PathOf(table.schema().row, id).name).field->id;
  std::ranges::sort(next.identifier_ids);
  SetCurrentSchema(table, std::move(next));
  return merger.replaced_ids;
}

std::vector<std::string> RestoreReplacedColumns(Type& now, const Type& then) {
  std::vector<std::string> restored;
  for (Field& field : now.fields) {
    if (const Field* same = then.Child(field.id)) {
      for (const std::string& member : RestoreReplacedColumns(field.type, same->type))
        restored.push_back(field.name + "." + member);
    } else if (const Field* earlier = then.Child(field.name); earlier != nullptr && now.Child(earlier->id) == nullptr &&
                                                              ToString(earlier->type) != ToString(field.type)) {
      field = *earlier;
      restored.push_back(field.name);
    }
  }
  return restored;
}

void DropColumn(TableMetadata& table, const std::string& name) {
  Schema next = table.schema();
  const Field* column = next.row.Child(name);
  if (column == nullptr) return;
  const int id = column->id;
  if (IsUsedForLayout(table, id) || std::ranges::contains(next.identifier_ids, id)) {
    throw Error(fmt::format("column {} cannot be dropped, as the table is keyed, partitioned or sorted by it", name),
                "Ingest into a new table.", ErrorKind::kUnsafe);
  }
  std::erase_if(next.row.fields, [&](const Field& field) { return field.id == id; });
  SetCurrentSchema(table, std::move(next));
}

bool CanWiden(const Type& from, const Type& to) {
  if (!from.is_nested()) return from == to || CanPromote(from, to);
  return from.id == to.id && from.ChildNames() == to.ChildNames() &&
         std::ranges::equal(from.fields, to.fields, CanWiden, &Field::type, &Field::type);
}

void ConformSchema(TableMetadata& table, const Type& wanted, const std::vector<std::string>& key,
                   const std::map<int, std::string>& new_names) {
  Schema next = table.schema();
  for (Field& field : next.row.fields) {
    if (const auto name = new_names.find(field.id); name != new_names.end()) field.name = name->second;
  }
  std::erase_if(next.row.fields, [&](const Field& field) {
    const Field* kept = wanted.Child(field.name);
    const bool is_displaced =
        !new_names.contains(field.id) && std::ranges::contains(new_names | std::views::values, field.name);
    if (kept != nullptr && !is_displaced && CanWiden(field.type, kept->type)) return false;
    if (!IsUsedForLayout(table, field.id)) return true;
    throw Error(fmt::format("column {} is gone or has another type, and the table at {} is partitioned or sorted by it",
                            field.name, table.location),
                "Drop the table, to have it made anew. If the column is a number whose scale has grown, fix its type "
                "with --schema.");
  });
  RowTypeMerger(table.last_column_id).Merge(next.row, wanted);
  Type row = Type::Struct({});
  for (const Field& given : wanted.fields) {
    Field& field = row.fields.emplace_back(*next.row.Child(given.name));
    field.name = given.name;
    field.required = std::ranges::contains(key, given.name);
  }
  next.row = row;
  next.identifier_ids.clear();
  for (const std::string& name : key) next.identifier_ids.push_back(row.Child(name)->id);
  std::ranges::sort(next.identifier_ids);
  if (next.row != table.schema().row ||
      !std::ranges::is_permutation(next.identifier_ids, table.schema().identifier_ids))
    SetCurrentSchema(table, std::move(next));
}

int AddSchema(std::vector<Schema>& schemas, Schema schema) {
  // A REST catalog would give an equal schema its old id, whatever it was asked.
  const auto equal = std::ranges::find_if(schemas, [&](const Schema& other) {
    return other.row == schema.row && other.identifier_ids == schema.identifier_ids;
  });
  if (equal != schemas.end()) return equal->id;
  schema.id = schemas.empty() ? 0 : std::ranges::max(schemas, {}, &Schema::id).id + 1;
  return schemas.emplace_back(std::move(schema)).id;
}

void SetCurrentSchema(TableMetadata& table, Schema schema) {
  for (const Field& column : schema.row.fields) {
    if (table.format_version < 3 && HasVariant(column.type)) {
      throw Error::Usage(fmt::format("column {} is or has a variant, which needs format version 3", column.name),
                         "Use --format-version 3, or keep the JSON in a string.");
    }
  }
  table.current_schema_id = AddSchema(table.schemas, std::move(schema));
}

int AddSpec(TableMetadata& table, std::vector<PartitionField> fields) {
  const auto equal = std::ranges::find(table.specs, fields, &PartitionSpec::fields);
  if (equal != table.specs.end()) return equal->id;
  const int id = table.specs.empty() ? 0 : std::ranges::max(table.specs, {}, &PartitionSpec::id).id + 1;
  return table.specs.emplace_back(id, std::move(fields)).id;
}

void SetDefaultSpec(TableMetadata& table, std::vector<PartitionField> fields) {
  const std::vector known(std::from_range,
                          table.specs | std::views::transform(&PartitionSpec::fields) | std::views::join);
  for (PartitionField& field : fields) {
    const auto same = std::ranges::find_if(known, [&](const PartitionField& other) {
      return other.source_id == field.source_id && other.transform == field.transform;
    });
    if (same != known.end()) {
      field = *same;
      continue;
    }
    field.id = ++table.last_partition_id;
    // Engines join the fields of all specs into one struct.
    if (std::ranges::contains(known, field.name, &PartitionField::name)) field.name += "_" + std::to_string(field.id);
  }
  table.default_spec_id = AddSpec(table, std::move(fields));
}

void ApplyNameMapping(const Json& mapping, Type& file_type) {
  for (Field& field : file_type.fields) {
    for (const Json& entry : mapping) {
      if (!std::ranges::contains(entry.at("names"), Json(field.name))) continue;
      if (field.id == kNoFieldId) field.id = OptionalMember<int>(entry, "field-id").value_or(kNoFieldId);
      if (const Json* children = FindMember(entry, "fields")) ApplyNameMapping(*children, field.type);
    }
  }
}

}  // namespace meltrun::iceberg
