#include "table/read/difference.h"

#include <absl/container/flat_hash_map.h>

#include "table/read/position_deletes.h"
#include "table/write/rewrite.h"

namespace meltrun::table {
namespace {

std::set<std::string> DeletesOf(const FileTask& task) {
  std::set<std::string> identities = task.PositionDeleteIdentities();
  for (const iceberg::FilePtr& deletes : task.equality_deletes) identities.insert(deletes->identity());
  return identities;
}

// The live positions of each task. Only equality deletes need the data file itself to be read.
std::vector<iceberg::Bitmap> LivePositionsOf(const Table& table, const std::vector<FileTask>& tasks) {
  std::vector<FileTask> compared;
  PositionDeletes deletes(table);
  for (const FileTask& task : tasks) {
    if (task.equality_deletes.empty()) {
      deletes.Register(task);
    } else {
      compared.push_back(task);
    }
  }
  std::vector<Rewrite::Origin> origins = FindLiveRows(table, compared, {});
  std::vector<iceberg::Bitmap> live;
  for (size_t next = 0; const FileTask& task : tasks) {
    if (task.equality_deletes.empty()) {
      live.push_back(deletes.TakeDead(task));
      live.back().flip(0, task.file->record_count);
    } else {
      live.push_back(std::move(origins[next++].copied));
    }
  }
  return live;
}

FileTask OnlyAt(const iceberg::FilePtr& file, const iceberg::Bitmap& positions) {
  const auto others = std::make_shared<iceberg::Bitmap>(positions);
  others->flip(0, file->record_count);
  FileTask task{.file = file,
                .more_deletes = {PositionDeleteFilter([others]() -> const iceberg::Bitmap& { return *others; })}};
  for (const uint64_t position : positions) task.AddCandidate(static_cast<int64_t>(position));
  return task;
}

}  // namespace

std::vector<FileTask> RowsOnlyIn(const Table& table, const iceberg::Snapshot* snapshot,
                                 const iceberg::Snapshot* other) {
  absl::flat_hash_map<std::string, FileTask> others;
  for (FileTask& task : PairWithDeletes(table, ListFiles(table, other))) others[task.file->path] = std::move(task);
  std::vector<FileTask> tasks;
  // The files that both have, and of which `other` may have lost rows.
  std::vector<FileTask> ours;
  std::vector<FileTask> theirs;
  for (FileTask& task : PairWithDeletes(table, ListFiles(table, snapshot))) {
    const auto same = others.find(task.file->path);
    if (same == others.end()) {
      tasks.push_back(std::move(task));
    } else if (!std::ranges::includes(DeletesOf(task), DeletesOf(same->second))) {
      ours.push_back(std::move(task));
      theirs.push_back(same->second);
    }
  }
  const std::vector<iceberg::Bitmap> our_rows = LivePositionsOf(table, ours);
  const std::vector<iceberg::Bitmap> their_rows = LivePositionsOf(table, theirs);
  for (size_t i = 0; i < ours.size(); ++i) {
    if (const iceberg::Bitmap only = our_rows[i] - their_rows[i]; !only.isEmpty())
      tasks.push_back(OnlyAt(ours[i].file, only));
  }
  return tasks;
}

}  // namespace meltrun::table
