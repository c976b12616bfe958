#include "decode/source_changes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace meltrun::ingest {
namespace {

using Names = std::vector<std::string>;

Names Without(Names names, const Names& others) {
  std::erase_if(names, [&](const std::string& name) { return ContainsName(others, name); });
  return names;
}

bool AreSameNames(const Names& a, const Names& b) { return Without(a, b).empty() && Without(b, a).empty(); }

// The column among `added` that has the position and the type of the column `gone`, and so may be its new name. Empty
// if there is none.
std::string SuccessorOf(const std::string& gone, const Layout& layout, const RecordProbe& probe, const Names& added) {
  if (!probe.schema) return "";
  const auto place_among = [](const Names& all, const std::string& name, const Names& changed) {
    return Without(Names(all.begin(), FindNamed(all, name)), changed).size();
  };
  const size_t place = place_among(layout.source.columns, gone, Without(layout.source.columns, probe.columns));
  const iceberg::Field* old_column = layout.columns.row.Child(gone);
  for (const std::string& name : added) {
    const bool is_taken =
        std::ranges::contains(layout.source.former_columns, name, &SourceHistory::FormerColumn::renamed_to);
    const iceberg::Type& type = probe.schema->row.Child(name)->type;
    if (is_taken || place_among(probe.columns, name, added) != place) continue;
    if (old_column == nullptr && layout.selection.Protects(gone)) return name;  // Its type is not known.
    if (old_column != nullptr &&
        (old_column->type.id == type.id || CanPromote(old_column->type, type) ||
         layout.columns.TraitsAt(ChildPath("", gone)).origin == ColumnTraits::Origin::kDeclared))
      return name;
  }
  return "";
}

}  // namespace

void TrackSourceName(Layout& layout, const RecordProbe& probe, const Block& block) {
  if (!layout.dialect.has_changes() || !probe.has_value) return;
  const RecordStyle style = layout.dialect.style;
  const std::string& connector = probe.facts.connector;
  layout.may_be_postgres =
      !IsMysqlStyle(style) && (connector.empty() || connector.contains("postgres") || connector.contains("yugabyte"));
  SourceHistory& source = layout.source;
  if (layout.key.empty()) return;
  SourceName name = probe.facts.name;
  if (name.table.empty() && NamesSourceByTopic(layout, block)) name.table = block.topic;
  // Canal's and Maxwell's DDL may be for any table, and changes no row.
  const bool is_ddl = IsMysqlStyle(style) && !probe.needs_table && !probe.truncates;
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

void TrackSourceKey(Layout& layout, const RecordProbe& probe, bool has_key_option) {
  const Names shard = {std::string(kShardColumn)};
  const Names table_key = Without(layout.key, shard);
  const Names message_key = Without(probe.key, shard);
  SourceHistory& source = layout.source;
  // A producer may key its messages by fields that are not columns. Such a key is not the source table's.
  const size_t non_columns = Without(Without(message_key, probe.columns), layout.columns.row.ChildNames()).size();
  const bool is_source_key = source.key.empty() ? non_columns == 0 : non_columns < message_key.size();
  if (table_key.empty() || message_key.empty() || !is_source_key || source.has_documents) return;

  const bool is_table_key = AreSameNames(message_key, table_key);
  if (source.key.empty() && !is_table_key && !layout.dialect.has_changes()) return;
  if (!is_table_key && (source.key.empty() ? !has_key_option : !AreSameNames(message_key, source.key))) {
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
  // A different file in a later run counts as newer. It does not once a column has been added, because the file may
  // then have the schema from before that column.
  return block.has_messages() || !source.are_columns_stored || !source.added_columns.empty();
}

TrackedColumns TrackSourceColumns(Layout& layout, const RecordProbe& probe, const Block& block) {
  SourceHistory& source = layout.source;
  // Merged shards change their columns at different times, and producers of plain rows may use several schemas at once.
  if (!probe.schema || !layout.dialect.has_changes() || layout.key.empty() || layout.is_partial || source.is_merged)
    return {};
  const Names gone = Without(source.columns, probe.columns);
  const Names added = Without(probe.columns, source.columns);
  if (gone.empty() && added.empty()) return {};
  if (source.columns.empty() && source.name.table.empty()) source.topic = block.topic;
  // Adding a column that is really new loses nothing, so it needs no proof of its order.
  const bool only_adds = gone.empty() && std::ranges::none_of(source.former_columns, [&](const auto& former) {
                           return ContainsName(added, former.name);
                         });
  const bool is_outdated =
      only_adds ? probe.facts.time_ms < source.columns_ms : MayBeOutdated(source, block, probe.facts.time_ms);
  if (is_outdated) return {.is_outdated = true};

  TrackedColumns tracked;
  std::erase_if(source.former_columns, [&](const SourceHistory::FormerColumn& former) {
    if (!ContainsName(added, former.name)) return false;
    if (const iceberg::Field* column = layout.columns.row.Child(former.name)) {
      tracked.readded.push_back(column->name);
      layout.readded_columns.push_back({column->name, former.left_ms});
    }
    return true;
  });
  for (const std::string& name : gone) {
    const std::string successor = SuccessorOf(name, layout, probe, added);
    source.former_columns.push_back({name, probe.facts.time_ms, successor});
    if (successor.empty()) continue;
    if (layout.selection.Protects(name) && !layout.selection.Protects(successor) &&
        layout.columns.TraitsAt(ChildPath("", successor)).origin != ColumnTraits::Origin::kDeclared) {
      throw Error(
          fmt::format("column {} is dropped or masked, and seems to have been renamed to column {}, which is not", name,
                      successor),
          fmt::format("Add a rule for {}. If it is another column, and may be stored, declare it with --schema.",
                      successor),
          ErrorKind::kUnsafe);
    }
    if (layout.columns.row.Child(name) == nullptr) continue;
    tracked.renamed.push_back(successor);
    layout.notices.push_back(
        fmt::format("column {0} has left the events, and {1} has come in its place. If it was renamed, give the older "
                    "rows their values with: meltrun table merge-columns {{table}} {0} {1}",
                    name, successor));
  }
  if (!source.columns.empty()) source.added_columns.append_range(added);
  source.added_columns = Without(source.added_columns, gone);
  source.columns = probe.columns;
  source.columns_stream = block.stream;
  source.are_columns_stored = false;
  source.columns_ms = probe.facts.time_ms;
  layout.known_schemas.clear();
  layout.outdated_schemas.clear();
  return tracked;
}

}  // namespace meltrun::ingest
