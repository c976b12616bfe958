#include "ingest/postgres/shape.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace meltrun::ingest::postgres {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Shape::Column, number, name, type, modifier, dimensions, parts, stamp,
                                                fills_old_rows, label_stamps, inner_stamp)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Shape::Partition, oid, file, stamp, was_attached)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Shape, database, schema, name, oid, file, partitions, column_count,
                                                columns, key, key_stamp, sends_changes, membership, schema_stamp,
                                                statistics_stamp)

namespace {

template <class Stamp>
bool StampsDiffer(const Stamp& before, const Stamp& now) {
  return before != Stamp() && before != now;
}

bool IsSubset(const std::vector<std::string>& some, const std::vector<std::string>& all) {
  return std::ranges::all_of(some, [&](const std::string& one) { return std::ranges::contains(all, one); });
}

bool KeepsValues(const Shape::Column& before, const Shape::Column& now) {
  const auto is_text = [](Oid type) { return type == kText || type == kVarchar; };
  return (before.type == now.type || (is_text(before.type) && is_text(now.type))) &&
         IsSubset(before.parts, now.parts) && IsSubset(before.label_stamps, now.label_stamps) &&
         !StampsDiffer(before.inner_stamp, now.inner_stamp);
}

std::optional<std::string> WhyColumnsMayDiffer(const Shape& before, const Shape& now) {
  // TRUNCATE and VACUUM FULL also give it another file, but alter no column.
  const bool was_rewritten = before.file != now.file;
  int added = 0;
  for (const Shape::Column& column : now.columns) {
    const Shape::Column* old = before.ColumnNamed(column.name);
    if (old == nullptr && column.number > before.column_count) {
      ++added;
      if (column.fills_old_rows || was_rewritten) return fmt::format("column {} was added with values", column.name);
      // No earlier stamp says whether that type has changed since the column's first value.
      if (column.inner_stamp != 0) return fmt::format("column {} was added with a composite type", column.name);
    } else if (old == nullptr || old->number != column.number) {
      return fmt::format("column {} was renamed or replaced", column.name);
    } else if (!KeepsValues(*old, column) || (was_rewritten && old->stamp != column.stamp)) {
      return fmt::format("column {} was altered", column.name);
    }
  }
  // One of them may have had the name of another.
  if (added > 0 && added != now.column_count - before.column_count) return "columns were added and dropped";
  return std::nullopt;
}

}  // namespace

std::optional<Shape> Shape::In(const Properties& properties) {
  if (!properties.contains(kShapeProperty)) return std::nullopt;
  return At(kShapeProperty, [&] { return FromJson(VersionedProperty(properties, kShapeProperty)); });
}

void Shape::Store(Properties& properties) const {
  Json json = {{"version", 1}};
  json.update(Json(*this));
  properties[kShapeProperty] = json.dump();
}

Shape Shape::FromJson(const Json& json) { return json.get<Shape>(); }

bool Shape::Column::HasLabel(std::string_view label) const {
  // Each part is a label's oid, a space and its text.
  return std::ranges::any_of(parts, [&](std::string_view part) { return part.substr(part.find(' ') + 1) == label; });
}

std::string Shape::Quoted() const { return QuotedTable(schema, name); }

const Shape::Column* Shape::ColumnNamed(std::string_view wanted) const {
  const auto found = std::ranges::find(columns, wanted, &Column::name);
  return found == columns.end() ? nullptr : &*found;
}

std::string QuotedName(std::string_view name) { return '"' + absl::StrReplaceAll(name, {{"\"", "\"\""}}) + '"'; }

std::string QuotedTable(std::string_view schema, std::string_view name) {
  return QuotedName(schema) + "." + QuotedName(name);
}

std::optional<std::string> WhyRowsMayDiffer(const Shape& before, const Shape& now,
                                            const std::function<bool(Oid partition)>& is_empty) {
  if (before.oid != now.oid) return "it was created anew";
  if (before.key != now.key || before.sends_changes != now.sends_changes) return "its key or replica identity changed";
  if (StampsDiffer(before.key_stamp, now.key_stamp)) return "its key was dropped and added again";
  if (before.membership != now.membership) return "its publication has changed";
  // A table that no publication lists by name can leave it unseen: by SET SCHEMA, or by SET UNLOGGED, which rewrites
  // it.
  if (StampsDiffer(before.schema_stamp, now.schema_stamp) || (now.schema_stamp != 0 && before.file != now.file))
    return "it may have been out of its publication for a while";
  if (StampsDiffer(before.statistics_stamp, now.statistics_stamp))
    return "it has no replica identity, and the statistics that would show a change to it were reset";
  for (const Shape::Partition& old : before.partitions) {
    const auto same = std::ranges::find(now.partitions, old.oid, &Shape::Partition::oid);
    if (same == now.partitions.end() || same->stamp != old.stamp) return "a partition was detached or dropped";
    if (same->file != old.file) return "a partition was truncated or rewritten";
  }
  for (const Shape::Partition& partition : now.partitions) {
    const bool is_new = !std::ranges::contains(before.partitions, partition.oid, &Shape::Partition::oid);
    if (is_new && partition.file != partition.oid) return "a new partition was truncated or rewritten";
    if (is_new && partition.was_attached && !is_empty(partition.oid)) return "a partition with rows was attached";
  }
  return WhyColumnsMayDiffer(before, now);
}

}  // namespace meltrun::ingest::postgres
