#include "table/write/row_deleter.h"

namespace meltrun::table {

std::vector<int64_t> RowDeleter::Delete(std::span<const Key> keys, Change& change) {
  const std::vector<FileTask> tasks = CurrentTasks(table_);
  const std::vector<KeyIndex::Match> matches = index_.Find(tasks, keys);
  std::vector<const FileTask*> matched(tasks.size());
  for (const KeyIndex::Match& match : matches) matched[match.task] = &tasks[match.task];
  std::erase(matched, nullptr);
  dead_.ForgetAllBut(tasks);
  dead_.Load(matched);
  std::vector<const iceberg::Bitmap*> dead(tasks.size());
  for (const FileTask* task : matched) dead[task - tasks.data()] = &dead_.Of(*task);

  std::vector<int64_t> row_ids(keys.size(), kInheritedRowId);
  std::vector<size_t> row_id_source(keys.size());
  std::vector<std::vector<uint32_t>> newly_dead(tasks.size());
  for (const auto& [key, task, position, row_id] : matches) {
    if (dead[task]->contains(position)) continue;
    newly_dead[task].push_back(position);
    // Of a key's copies the newest is the one that equality deletes may have left, and tasks are oldest first.
    const std::optional<int64_t>& first_row_id = tasks[task].file->first_row_id;
    if (!first_row_id || task < row_id_source[key]) continue;
    row_ids[key] = row_id == kInheritedRowId ? *first_row_id + position : row_id;
    row_id_source[key] = task;
  }

  std::vector<DeadRows::More> more;
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (!newly_dead[i].empty())
      more.emplace_back(&tasks[i]).positions.addMany(newly_dead[i].size(), newly_dead[i].data());
  }
  dead_.Add(more, change);
  return row_ids;
}

}  // namespace meltrun::table
