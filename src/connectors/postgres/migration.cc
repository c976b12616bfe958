#include "connectors/postgres/migration.h"

#include "base/hash.h"
#include "base/text.h"
#include "connectors/postgres/values.h"
#include "iceberg/evolution.h"
#include "iceberg/json_value.h"

namespace meltrun::ingest::postgres {

std::string FilterHashOf(const TransformOptions& transforms, const TableMapping& mapping) {
  Json derived = Json::array();
  for (const ComputedColumn& column : transforms.computed) derived.push_back({column.name, column.expression});
  if (!transforms.filters_rows() && derived.empty()) return "";
  std::vector<std::string> names = transforms.InputColumns();
  if (transforms.sample_rate < 1 && transforms.sample_by.empty() && mapping.definition.key.empty())
    names.append_range(mapping.InputFor(transforms).row.ChildNames());
  Json facts = {transforms.where, transforms.sample_rate, transforms.sample_by};
  if (!derived.empty()) facts.push_back(derived);
  for (const TableDefinition::Column& column : mapping.definition.columns) {
    if (FindNamed(names, column.name) != names.end()) facts.push_back(column.number);
  }
  return fmt::format("{:08x}", Crc32(facts.dump()));
}

Properties RulesOf(const TransformOptions& transforms, const TableMapping& mapping) {
  Properties rules;
  for (const std::string& name :
       transforms.privacy.empty() ? std::vector<std::string>() : mapping.OutputFor(transforms).ChildNames()) {
    const PrivacyRules::Action action =
        transforms.IsOwn(name) ? PrivacyRules::Action::kKeep : transforms.privacy.ActionFor(name);
    if (action != PrivacyRules::Action::kKeep) rules[name] = ToString(action);
    if (action == PrivacyRules::Action::kHash) rules[name] += " " + transforms.privacy.key_fingerprint();
  }
  return rules;
}

iceberg::Type WithNewNames(iceberg::Type row, const table::Renames& renames) {
  std::erase_if(row.fields, [&](const iceberg::Field& field) { return table::IsDisplaced(renames, field.name); });
  for (iceberg::Field& field : row.fields) field.name = table::NameAfter(renames, field.name);
  return row;
}

std::optional<std::string> WhyColumnsNeedCopy(const TableDefinition& before, const iceberg::Type& had,
                                              const TableMapping& now, const ColumnHistory& history) {
  const bool has_lost_columns = std::ranges::any_of(before.columns, [&](const TableDefinition::Column& old) {
    return now.definition.ColumnNumbered(old.number) == nullptr;
  });
  // The stream may have had the same names all along, for other columns.
  for (const TableDefinition::Column& column : now.definition.columns) {
    const bool is_name_reused =
        history.WasDropped(column.name) || (has_lost_columns && before.ColumnNamed(column.name) != nullptr);
    if (before.ColumnNumbered(column.number) == nullptr && is_name_reused)
      return fmt::format("column {} was replaced", column.name);
  }
  for (const iceberg::Field& field : now.row.fields) {
    const iceberg::Field* old = had.Child(field.name);
    const TableDefinition::Column& column = *now.definition.ColumnNamed(field.name);
    const TableDefinition::Column* earlier = before.ColumnNumbered(column.number);
    if ((earlier == nullptr) != (old == nullptr))
      return fmt::format("the mirror lacks the values of column {}", field.name);
    // The labels within an array's text are not checked one by one.
    if (column.dimensions > 0 && !field.type.is_nested() &&
        column.parts != (earlier ? earlier->parts : std::vector<std::string>()))
      return fmt::format("column {} has new labels", field.name);
    if (old != nullptr && !CanWiden(old->type, field.type))
      return fmt::format("column {} changes from {} to {}", field.name, ToString(old->type), ToString(field.type));
  }
  // Dropping such a column from the schema would leave its values in the files.
  for (const iceberg::Field& field : had.fields) {
    if (now.row.Child(field.name) == nullptr && now.definition.ColumnNamed(field.name) != nullptr)
      return fmt::format("column {} is no longer selected", field.name);
  }
  return std::nullopt;
}

InitialDefaults::InitialDefaults(const TableDefinition& definition, const iceberg::Type& row,
                                 const std::map<std::string, std::string>& values) {
  for (const iceberg::Field& field : row.fields) {
    if (!values.contains(field.name)) continue;
    const iceberg::Type only = iceberg::Type::Struct({field});
    ColumnStates states;
    DescribeColumns(definition, only, states);
    RowWriter writer(only, &states);
    writer[0].AppendText(values.at(field.name));
    std::string text;
    AppendAsJson(text, field.type, *writer.Finish()->column(0), 0);
    Json& value = defaults_[field.name] = Json::parse(text);
    if (field.type.is_floating() && value.is_number())
      value = value.get<double>();  // Iceberg's Java library takes no 5 for 5.0.
    are_simple_ &= field.type.is_comparable() && (!field.type.is_floating() || value.is_number());
  }
}

iceberg::Type InitialDefaults::AddedTo(iceberg::Type row) const {
  for (const auto& [name, value] : defaults_) row.Child(name)->attributes[iceberg::kInitialDefault] = value;
  return row;
}

}  // namespace meltrun::ingest::postgres
