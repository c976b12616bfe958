// What another engine does to a table. It follows Iceberg's rules, and knows nothing of meltrun's positions.
#pragma once

#include "simulation/referee.h"
#include "table/commit/snapshot_writer.h"
#include "table/write/partitioned.h"

namespace meltrun::simulation {

// Commits the metadata that `edit` makes, and tries again after a conflict. `edit` returns false to give up. Returns
// whether the commit is known to have landed.
inline bool CommitForeign(table::Table& table, const std::function<bool(iceberg::TableMetadata&)>& edit) {
  const table::Environment& environment = table.environment();
  for (catalog::Outcome outcome = catalog::Outcome::kConflict;;) {
    if (outcome != catalog::Outcome::kConflict) return outcome == catalog::Outcome::kCommitted;
    table.Refresh();
    iceberg::TableMetadata next = table.metadata();
    next.last_updated_ms = std::max(environment.clock.NowMs(), next.last_updated_ms + 1);
    if (!edit(next)) return false;
    outcome = environment.catalog.Commit({{table.name(), table.version(), next}}).outcome;
  }
}

// Whether a compaction that read `inputs` at the snapshot `start_id` may still commit. Like Spark, it looks for new
// position deletes only in `overwrite` and `delete` snapshots.
inline bool MayReplace(const table::Table& table, int64_t start_id, const std::set<std::string>& inputs) {
  for (const iceberg::Snapshot* snapshot : table.metadata().Ancestry()) {
    if (snapshot->id == start_id) return true;
    const std::string& operation = snapshot->summary.at("operation");
    if (operation != "overwrite" && operation != "delete") continue;
    for (const iceberg::FilePtr& file : ListFiles(table, snapshot).deletes) {
      if (file->snapshot_id == snapshot->id && file->content == iceberg::Content::kPositionDeletes &&
          inputs.contains(std::string(file->only_target().value_or(""))))
        return false;
    }
  }
  return false;
}

// Rewrites all live rows into new files. It gives up if a later commit has touched its inputs.
inline void CompactForeign(table::Table& table) {
  const iceberg::Snapshot start = *table.current_snapshot();
  const std::vector<table::FileTask> tasks = CurrentTasks(table);
  iceberg::Type row = table.metadata().schema().row;
  if (table.metadata().format_version >= 3)
    row.fields.insert(row.fields.end(), {iceberg::RowIdField(), iceberg::LastUpdatedField()});
  std::vector<BatchPtr> batches;
  table::Scan(table, tasks, {row}).ForEach([&](const table::FileRows& rows) { batches.push_back(rows.LiveRows()); });
  const BatchPtr all = Concatenate(ToArrow(row), batches);
  const std::vector numbers(std::from_range, std::views::iota(0, static_cast<int32_t>(all->num_rows())));
  table::Change replace{.summary = {{kForeignKey, "other"}}, .rewrites_sequence_number = start.sequence_number};
  const auto files = WritePartitioned(table.environment(), table.metadata(), row, {all->schema(), {all}}, numbers);
  for (const auto& written : files) replace.added.push_back(written.file);
  for (const table::FileTask& task : tasks) replace.removed.insert(task.file->path);

  CommitForeign(table, [&](iceberg::TableMetadata& next) {
    const table::LiveFiles live = ListFiles(table, table.current_snapshot());
    const auto is_input = [&](const iceberg::FilePtr& file) { return replace.removed.contains(file->path); };
    if (std::ranges::count_if(live.data, is_input) < std::ssize(tasks) || !MayReplace(table, start.id, replace.removed))
      return false;
    table::Change change = replace;
    change.metadata = next;
    for (const iceberg::FilePtr& file : live.deletes) {
      if (file->is_vector() && replace.removed.contains(file->referenced_data_file.value_or("")))
        change.removed.insert(file->identity());
    }
    const auto snapshot = std::make_shared<iceberg::Snapshot>(WriteSnapshot(table, change));
    next.last_sequence_number = snapshot->sequence_number;
    next.next_row_id += snapshot->added_rows.value_or(0);
    next.snapshots[next.refs["main"].snapshot_id = snapshot->id] = snapshot;
    return true;
  });
}

// Expires all snapshots but the newest `kept_count` of the main branch and those with a tag or a branch, and deletes
// the files that only they needed.
inline void ExpireForeign(table::Table& table, const Referee& referee, int64_t kept_count) {
  std::set<std::string> unneeded;
  const bool has_landed = CommitForeign(table, [&](iceberg::TableMetadata& next) {
    std::set kept(std::from_range,
                  next.Ancestry() | std::views::take(kept_count) | std::views::transform(&iceberg::Snapshot::id));
    kept.insert_range(next.refs | std::views::values | std::views::transform(&iceberg::SnapshotRef::snapshot_id));
    unneeded.clear();
    for (const int64_t id : next.snapshots | std::views::keys) unneeded.insert_range(referee.FilesOf(id));
    std::erase_if(next.snapshots, [&](const auto& one) { return !kept.contains(one.first); });
    std::erase_if(unneeded, [&](const std::string& file) {
      return std::ranges::any_of(kept, [&](int64_t id) { return referee.FilesOf(id).contains(file); });
    });
    next.snapshot_log.clear();
    return true;
  });
  if (has_landed) table.environment().store.DeleteAll({unneeded.begin(), unneeded.end()});
}

// Rolls the table back by `steps` snapshots. Returns whether that is known to have happened.
inline bool RollBackForeign(table::Table& table, size_t steps) {
  return CommitForeign(table, [&](iceberg::TableMetadata& next) {
    const std::vector<const iceberg::Snapshot*> ancestry = next.Ancestry();
    if (steps >= ancestry.size()) return false;
    next.snapshot_log.push_back({next.last_updated_ms, next.refs["main"].snapshot_id = ancestry[steps]->id});
    return true;
  });
}

}  // namespace meltrun::simulation
