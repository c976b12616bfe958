#include "connectors/postgres/numbers.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "connectors/postgres/values.h"

namespace meltrun::ingest::postgres {
namespace {

// SQL for the most decimal places and the largest magnitude among a column's values. min_scale leaves out trailing
// zeros, and is null for NaN and the infinities, which the copy then refuses.
std::string ExtremesOf(const TableDefinition::Column& column) {
  const auto greatest = [&](std::string_view measure) {
    const std::string name = QuotedName(column.name);
    if (column.dimensions == 0) return fmt::format("max({})", fmt::format(fmt::runtime(measure), name));
    return fmt::format("max((SELECT max({}) FROM unnest(source.{}) item))", fmt::format(fmt::runtime(measure), "item"),
                       name);
  };
  return fmt::format("coalesce({}, 0), trim_scale(coalesce({}, 0))", greatest("min_scale({0})"),
                     greatest("CASE WHEN min_scale({0}) >= 0 THEN abs({0}) END"));
}

int ScaleFor(const std::string& column, int places, const std::string& largest, int present_scale) {
  const auto holding_largest = [&](const Decimal& value) {
    return ScaleToHold(value, std::max(places, present_scale));
  };
  if (const std::optional<int> scale = Decimal::Parse(largest).and_then(holding_largest); scale && *scale >= places)
    return *scale;
  throw UnfitValue(column, fmt::format("has values that no decimal holds: the largest is {}, and some have {} decimal "
                                       "places, with {} digits in all to hold them",
                                       Excerpt(largest), places, kDecimalPrecisionMax));
}

std::optional<Decimal> ValueOfOldRows(const TableDefinition& table, const std::string& column) {
  const auto value = table.values_of_old_rows.find(table.ColumnNamed(column)->number);
  return value == table.values_of_old_rows.end() ? std::nullopt : Decimal::Parse(value->second);
}

}  // namespace

void KeepNumberTypes(TableMapping& mapping, const iceberg::Type& stored_row, const std::set<std::string>& as_text) {
  for (const std::string& name : mapping.scaled_columns) {
    iceberg::Type& type = ItemTypeOf(mapping.row.Child(name)->type);
    const iceberg::Field* old = stored_row.Child(name);
    if (as_text.contains(name)) {
      type = {iceberg::TypeId::kString};
    } else if (old != nullptr && ItemTypeOf(old->type).id == iceberg::TypeId::kDecimal) {
      type.scale = ItemTypeOf(old->type).scale;
    } else if (const std::optional<Decimal> value = ValueOfOldRows(mapping.definition, name)) {
      type.scale = ScaleToHold(*value, type.scale).value_or(type.scale);
    }
  }
}

void SetScales(TableMapping& mapping, const std::map<std::string, int>& scales) {
  for (const auto& [name, scale] : scales) {
    if (!mapping.scaled_columns.contains(name)) continue;
    iceberg::Type& type = ItemTypeOf(mapping.row.Child(name)->type);
    if (type.id == iceberg::TypeId::kDecimal) type.scale = scale;
  }
}

std::map<std::string, int> ScalesOf(const TableMapping& mapping) {
  std::map<std::string, int> scales;
  for (const std::string& name : mapping.scaled_columns) {
    const iceberg::Type& type = ItemTypeOf(mapping.row.Child(name)->type);
    if (type.id == iceberg::TypeId::kDecimal) scales[name] = type.scale;
  }
  return scales;
}

void FitScales(TableMapping& mapping, Database& database, double share) {
  std::vector<iceberg::Field*> fields;
  std::vector<std::string> selected;
  for (iceberg::Field& field : mapping.row.fields) {
    if (!mapping.scaled_columns.contains(field.name) || ItemTypeOf(field.type).id != iceberg::TypeId::kDecimal)
      continue;
    fields.push_back(&field);
    selected.push_back(ExtremesOf(*mapping.definition.ColumnNamed(field.name)));
  }
  if (fields.empty()) return;
  const Database::Values extremes =
      database
          .Execute(fmt::format("SELECT {} FROM {} source TABLESAMPLE SYSTEM ({})", fmt::join(selected, ", "),
                               mapping.definition.Source(), 100 * share))
          .at(0);
  for (size_t i = 0; i < fields.size(); ++i) {
    int& scale = ItemTypeOf(fields[i]->type).scale;
    scale = ScaleFor(fields[i]->name, std::stoi(extremes.at(2 * i).value_or("0")), extremes.at(2 * i + 1).value_or("0"),
                     scale);
  }
}

}  // namespace meltrun::ingest::postgres
