#include "decode/selection.h"

#include <absl/strings/str_split.h>

#include "decode/column_changes.h"

namespace meltrun::ingest {
namespace {

// Adds the missing members along a dotted path, as far as the path is known to lead through structs.
void AddMembersOnPath(Columns& columns, const std::string& dotted_name) {
  std::vector<std::string> names;
  std::string path;
  const iceberg::Type* type = &columns.row;
  for (const std::string_view name : absl::StrSplit(dotted_name, '.')) {
    names.emplace_back(name);
    path = ChildPath(path, name);
    if (type->id == iceberg::TypeId::kStruct && !type->Child(name))
      SetInferredType(columns, {names}, SchemaChanges::kEvolve);
    if (columns.TraitsAt(path).origin == ColumnTraits::Origin::kUntyped) return;
    if (const iceberg::Field* child = type->Child(name)) type = &child->type;
  }
}

}  // namespace

ColumnSelection::ColumnSelection(const TransformOptions& transforms)
    : selects_all_(transforms.select.empty()),
      may_sample_by_position_(transforms.is_sampled && transforms.sample_by.empty()),
      privacy_(transforms.privacy),
      selected_(transforms.select),
      computed_(std::from_range, transforms.computed | std::views::transform(&ComputedColumn::name)),
      input_paths_(transforms.InputColumns()),
      needed_(TopLevelNames(transforms.FilterColumns())),
      consulted_(TopLevelNames(input_paths_)) {
  std::erase_if(selected_,
                [&](const std::string& name) { return transforms.IsOwn(name) || transforms.Computes(name); });
}

bool ColumnSelection::Consults(std::string_view name) const { return ContainsName(consulted_, name); }

bool ColumnSelection::NeedsValueOf(std::string_view name) const { return ContainsName(needed_, name); }

bool ColumnSelection::Reads(std::string_view name) const {
  const bool is_stored =
      !privacy_.Drops(name) && !ContainsName(computed_, name) && (selects_all_ || ContainsName(selected_, name));
  return is_stored || ContainsName(always_read_, name) || Consults(name);
}

void ColumnSelection::Bind(Columns& columns, const std::vector<std::string>& key) {
  always_read_ = key;
  always_read_.emplace_back(kOperationColumn);
  for (const iceberg::Field& field : columns.row.fields) {
    if (field.required) always_read_.push_back(field.name);
  }
  samples_by_position_ = may_sample_by_position_ && key.empty();
  is_bound_ = std::ranges::all_of(consulted_, [&](const std::string& name) { return columns.row.Child(name); });
  if (!is_bound_) return;
  for (const std::string& name : input_paths_) AddMembersOnPath(columns, name);
}

}  // namespace meltrun::ingest
