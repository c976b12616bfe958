#include "ingest/decode/source_changes.h"

#include <absl/strings/match.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "iceberg/evolution.h"

namespace meltrun::ingest {
namespace {

using Names = std::vector<std::string>;

bool IsAmong(const std::string& name, const Names& names) { return FindNamed(names, name) != names.end(); }

Names Without(Names names, const Names& others) {
  std::erase_if(names, [&](const std::string& name) { return IsAmong(name, others); });
  return names;
}

bool AreSameNames(const Names& a, const Names& b) { return Without(a, b).empty() && Without(b, a).empty(); }

// The new column that has the place and the type of one that leaves. Empty if there is none.
std::string SuccessorOf(const std::string& gone, const Layout& layout, const Sighting& seen, const Names& added) {
  if (!seen.schema) return "";
  const auto place_among = [](const Names& all, const std::string& name, const Names& changed) {
    return Without(Names(all.begin(), FindNamed(all, name)), changed).size();
  };
  const size_t place = place_among(layout.source.columns, gone, Without(layout.source.columns, seen.columns));
  const iceberg::Field* old_column = layout.columns.row.Child(gone);
  for (const std::string& name : added) {
    const bool is_taken =
        std::ranges::contains(layout.source.former_columns, name, &SourceHistory::FormerColumn::renamed_to);
    const iceberg::Type& type = seen.schema->row.Child(name)->type;
    if (old_column != nullptr && !is_taken && place_among(seen.columns, name, added) == place &&
        (old_column->type.id == type.id || CanPromote(old_column->type, type) ||
         layout.columns.NoteAt(ChildPath("", gone)).origin == Note::Origin::kDeclared))
      return name;
  }
  return "";
}

}  // namespace

void FollowSourceName(Layout& layout, const Sighting& seen, const Block& block) {
  if (!layout.dialect.has_changes() || !seen.has_value) return;
  const Shape shape = layout.dialect.shape;
  const std::string& connector = seen.facts.connector;
  layout.may_be_postgres = shape != Shape::kCanal && shape != Shape::kMaxwell &&
                           (connector.empty() || connector.contains("postgres") || connector.contains("yugabyte"));
  SourceHistory& source = layout.source;
  if (layout.key.empty()) return;
  SourceName name = seen.facts.name;
  if (name.table.empty() && NamesSourceByTopic(layout, block)) name.table = block.topic;
  // Canal's and Maxwell's DDL may be for any table, and changes no row.
  const bool is_ddl = (shape == Shape::kCanal || shape == Shape::kMaxwell) && !seen.needs_table && !seen.truncates;
  if (name.table.empty() || is_ddl) return;
  if (source.name.table.empty()) {
    source.name = name;
    source.topic = block.topic;
  } else if (source.name.Differs(name)) {
    if (!layout.merges_sources && !std::ranges::contains(layout.key, kShardColumn))
      throw TwoSourceTables(source.name, name);
    source.is_merged = true;
  }
}

void FollowSourceKey(Layout& layout, const Sighting& seen, bool names_key) {
  const Names shard = {std::string(kShardColumn)};
  const Names table_key = Without(layout.key, shard);
  const Names message_key = Without(seen.key, shard);
  SourceHistory& source = layout.source;
  // Producers also key their messages by what is no column.
  const size_t strangers = Without(Without(message_key, seen.columns), layout.columns.row.ChildNames()).size();
  const bool is_source_key = source.key.empty() ? strangers == 0 : strangers < message_key.size();
  if (table_key.empty() || message_key.empty() || !is_source_key || source.has_documents) return;

  const bool is_table_key = AreSameNames(message_key, table_key);
  if (source.key.empty() && !is_table_key && !layout.dialect.has_changes()) return;
  if (!is_table_key && (source.key.empty() ? !names_key : !AreSameNames(message_key, source.key))) {
    throw Error(fmt::format("the source's key is now ({}), and the table's is ({})", fmt::join(message_key, ", "),
                            fmt::join(table_key, ", ")),
                fmt::format("Load a new table from a fresh snapshot of the source. If the table's key still identifies "
                            "each row, {}name it with --key.",
                            source.key.empty()
                                ? ""
                                : fmt::format("run meltrun table set TABLE --unset {} and ", SourceHistory::kProperty)),
                ErrorKind::kUnsafe);
  }
  source.key = message_key;
}

bool MayBeOutdated(const SourceHistory& source, const Block& block, int64_t time_ms) {
  if (time_ms != source.columns_ms) return time_ms < source.columns_ms;
  if (block.stream == source.columns_stream) return false;
  // Another file of a later run is a later one, unless files may go back to a schema from before a column was added.
  return block.has_messages() || !source.are_columns_stored || !source.added_columns.empty();
}

ColumnsFollowed FollowSourceColumns(Layout& layout, const Sighting& seen, const Block& block) {
  SourceHistory& source = layout.source;
  // Merged shards change their columns at different times, and producers of plain rows may use several schemas at once.
  if (!seen.schema || !layout.dialect.has_changes() || layout.key.empty() || layout.is_partial || source.is_merged)
    return {};
  const Names gone = Without(source.columns, seen.columns);
  const Names added = Without(seen.columns, source.columns);
  if (gone.empty() && added.empty()) return {};
  if (source.columns.empty() && source.name.table.empty()) source.topic = block.topic;
  // Adding a column that is really new loses nothing, so it needs no proof of its order.
  const bool only_adds = gone.empty() && std::ranges::none_of(source.former_columns, [&](const auto& former) {
                           return IsAmong(former.name, added);
                         });
  const bool is_outdated =
      only_adds ? seen.facts.time_ms < source.columns_ms : MayBeOutdated(source, block, seen.facts.time_ms);
  if (is_outdated) return {.is_outdated = true};

  ColumnsFollowed followed;
  std::erase_if(source.former_columns, [&](const SourceHistory::FormerColumn& former) {
    if (!IsAmong(former.name, added)) return false;
    if (const iceberg::Field* column = layout.columns.row.Child(former.name)) {
      followed.readded.push_back(column->name);
      layout.readded_columns.push_back({column->name, former.left_ms});
    }
    return true;
  });
  for (const std::string& name : gone) {
    const std::string successor = SuccessorOf(name, layout, seen, added);
    source.former_columns.push_back({name, seen.facts.time_ms, successor});
    if (successor.empty()) continue;
    followed.renamed.push_back(successor);
    layout.notices.push_back(
        fmt::format("column {0} has left the events, and {1} has come in its place. If it was renamed, give the older "
                    "rows their values with: meltrun table merge-columns {{table}} {0} {1}",
                    name, successor));
  }
  if (!source.columns.empty()) source.added_columns.append_range(added);
  source.added_columns = Without(source.added_columns, gone);
  source.columns = seen.columns;
  source.columns_stream = block.stream;
  source.are_columns_stored = false;
  source.columns_ms = seen.facts.time_ms;
  layout.known_schemas.clear();
  layout.outdated_schemas.clear();
  return followed;
}

}  // namespace meltrun::ingest
