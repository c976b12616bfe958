#include "connectors/postgres/table_definition.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>

namespace meltrun::ingest::postgres {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TableDefinition::Column, number, name, type, modifier, dimensions,
                                                parts, stamp, fills_old_rows, label_stamps, inner_stamp)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableDefinition::Partition, oid, file, stamp, was_attached)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TableDefinition::PublicationRow, listing, slot, slots, upkeep,
                                                was_vacuumed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TableDefinition, database, schema, name, oid, file, partitions,
                                                column_count, columns, key, key_stamp, sends_changes, membership,
                                                publication_row, schema_stamp, statistics_stamp)

namespace {

template <class Stamp>
bool StampsDiffer(const Stamp& before, const Stamp& now) {
  return before != Stamp() && before != now;
}

bool IsSubset(const std::vector<std::string>& some, const std::vector<std::string>& all) {
  return std::ranges::all_of(some, [&](const std::string& one) { return std::ranges::contains(all, one); });
}

bool KeepsValues(const TableDefinition::Column& before, const TableDefinition::Column& now) {
  const auto is_text = [](Oid type) { return type == kText || type == kVarchar; };
  return (before.type == now.type || (is_text(before.type) && is_text(now.type))) &&
         IsSubset(before.parts, now.parts) && IsSubset(before.label_stamps, now.label_stamps) &&
         !StampsDiffer(before.inner_stamp, now.inner_stamp);
}

std::optional<std::string> WhyColumnsMayDiffer(const TableDefinition& before, const TableDefinition& now) {
  // TRUNCATE and VACUUM FULL also give the table another file, but alter no column.
  const bool was_rewritten = before.file != now.file;
  int added = 0;
  for (const TableDefinition::Column& column : now.columns) {
    const TableDefinition::Column* old = before.ColumnNumbered(column.number);
    if (old == nullptr && column.number > before.column_count) {
      ++added;
      if (was_rewritten || (column.fills_old_rows && !now.values_of_old_rows.contains(column.number)))
        return fmt::format("column {} was added with values", column.name);
      // No earlier stamp says whether that type has changed since the column's first value.
      if (column.inner_stamp != 0) return fmt::format("column {} was added with a composite type", column.name);
    } else if (old == nullptr) {
      return fmt::format("column {} was not published before", column.name);
    } else if (!KeepsValues(*old, column) || (was_rewritten && old->stamp != column.stamp)) {
      return fmt::format("column {} was altered", column.name);
    }
  }
  // A column that was added and dropped in between may have had the name of one that remains.
  if (added > 0 && added != now.column_count - before.column_count) return "columns were added and dropped";
  return std::nullopt;
}

// A publication that was right before one statement and is right after it has left out no change.
bool IsAlteredJustOnce(const TableDefinition::PublicationRow& before, const TableDefinition::PublicationRow& now) {
  if (before.slot == 0 || before.listing != now.listing || before.upkeep != now.upkeep) return false;
  const int last = before.slots.back();
  const bool may_have_free_slots = before.was_vacuumed && std::ssize(before.slots) < last;
  const auto is_current = [&](int slot) { return std::ranges::contains(now.slots, slot); };
  return now.slot > last && !may_have_free_slots &&
         std::ranges::all_of(std::views::iota(last + 1, now.slot), is_current);
}

std::vector<int> KeyNumbers(const TableDefinition& table) {
  std::vector<int> numbers;
  for (const std::string& name : table.key)
    numbers.push_back(table.ColumnNamed(name) ? table.ColumnNamed(name)->number : 0);
  return numbers;
}

}  // namespace

std::optional<TableDefinition> TableDefinition::In(const Properties& properties) {
  if (!properties.contains(kDefinitionProperty)) return std::nullopt;
  return At(kDefinitionProperty, [&] { return FromJson(VersionedProperty(properties, kDefinitionProperty)); });
}

void TableDefinition::Store(Properties& properties) const {
  Json json = {{"version", 1}};
  json.update(Json(*this));
  properties[kDefinitionProperty] = json.dump();
}

TableDefinition TableDefinition::FromJson(const Json& json) { return json.get<TableDefinition>(); }

bool TableDefinition::Column::HasLabel(std::string_view label) const {
  // Each part is a label's oid, a space and its text.
  return std::ranges::any_of(parts, [&](std::string_view part) { return part.substr(part.find(' ') + 1) == label; });
}

std::string TableDefinition::Quoted() const { return QuotedTable(schema, name); }

const TableDefinition::Column* TableDefinition::ColumnNamed(std::string_view wanted) const {
  const auto found = std::ranges::find(columns, wanted, &Column::name);
  return found == columns.end() ? nullptr : &*found;
}

const TableDefinition::Column* TableDefinition::ColumnNumbered(int number) const {
  const auto found = std::ranges::lower_bound(columns, number, {}, &Column::number);
  return found == columns.end() || found->number != number ? nullptr : &*found;
}

std::string QuotedText(std::string_view text) { return "'" + absl::StrReplaceAll(text, {{"'", "''"}}) + "'"; }

table::Renames RenamesBetween(const TableDefinition& before, const TableDefinition& now) {
  table::Renames renames;
  for (const TableDefinition::Column& column : now.columns) {
    const TableDefinition::Column* old = before.oid == now.oid ? before.ColumnNumbered(column.number) : nullptr;
    if (old != nullptr && old->name != column.name) renames[old->name] = column.name;
  }
  return renames;
}

std::string QuotedName(std::string_view name) { return '"' + absl::StrReplaceAll(name, {{"\"", "\"\""}}) + '"'; }

std::string QuotedTable(std::string_view schema, std::string_view name) {
  return QuotedName(schema) + "." + QuotedName(name);
}

std::optional<std::string> WhyRowsMayDiffer(const TableDefinition& before, const TableDefinition& now,
                                            const std::function<bool(Oid partition)>& is_empty) {
  if (before.oid != now.oid) return "it was created anew";
  if (KeyNumbers(before) != KeyNumbers(now) || before.sends_changes != now.sends_changes)
    return "its key or replica identity changed";
  if (StampsDiffer(before.key_stamp, now.key_stamp)) return "its key was rebuilt, or dropped and added again";
  if (before.membership != now.membership && !IsAlteredJustOnce(before.publication_row, now.publication_row))
    return "its publication has changed";
  // A table that no publication lists by name can leave it unseen: by SET SCHEMA, or by SET UNLOGGED, which rewrites
  // it.
  if (StampsDiffer(before.schema_stamp, now.schema_stamp) || (now.schema_stamp != 0 && before.file != now.file))
    return "it may have been out of its publication for a while";
  if (StampsDiffer(before.statistics_stamp, now.statistics_stamp))
    return "it has no replica identity, and the statistics that would show a change to it were reset";
  for (const TableDefinition::Partition& old : before.partitions) {
    const auto same = std::ranges::find(now.partitions, old.oid, &TableDefinition::Partition::oid);
    if (same == now.partitions.end() || same->stamp != old.stamp) return "a partition was detached or dropped";
    if (same->file != old.file) return "a partition was truncated or rewritten";
  }
  for (const TableDefinition::Partition& partition : now.partitions) {
    const bool is_new = !std::ranges::contains(before.partitions, partition.oid, &TableDefinition::Partition::oid);
    if (is_new && partition.file != partition.oid) return "a new partition was truncated or rewritten";
    if (is_new && partition.was_attached && !is_empty(partition.oid)) return "a partition with rows was attached";
  }
  return WhyColumnsMayDiffer(before, now);
}

}  // namespace meltrun::ingest::postgres
