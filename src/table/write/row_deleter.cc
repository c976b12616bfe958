#include "table/write/row_deleter.h"

#include "base/meter.h"
#include "iceberg/arrow_types.h"
#include "table/read/scan.h"
#include "table/write/key_sort.h"

namespace meltrun::table {
namespace {

// A key may match many dead rows, so keys are sought in lots of this many.
constexpr size_t kLotKeys = 64 * kKiB;

bool IsOfSameTask(const KeyIndex::Match& a, const KeyIndex::Match& b) { return a.task == b.task; }

}  // namespace

void RowDeleter::AddPositionsOf(std::span<const Key> keys, std::map<std::string, iceberg::Bitmap>& positions) {
  const std::vector<FileTask> tasks = CurrentTasks(table_);
  for (const auto& lot : keys | std::views::chunk(kLotKeys)) {
    std::map<uint32_t, std::vector<uint32_t>> by_task;
    for (const KeyIndex::Match& match : index_.Find(tasks, lot)) by_task[match.task].push_back(match.position);
    for (auto& [task, found] : by_task) {
      std::ranges::sort(found);
      positions[tasks[task].file->path] |= iceberg::Bitmap(found.size(), found.data());
    }
  }
}

void RowDeleter::Begin(std::vector<FileTask> live) {
  tasks_ = std::move(live);
  newly_dead_.assign(tasks_.size(), {});
  dead_.ForgetAllBut(tasks_);
}

void RowDeleter::Include(FileTask task) {
  tasks_.push_back(std::move(task));
  newly_dead_.emplace_back();
}

std::vector<KeyIndex::Match> RowDeleter::Find(std::span<const Key> keys) {
  std::vector<KeyIndex::Match> matches = index_.Find(tasks_, keys);
  uint64_t rows_max = 0;
  for (const KeyIndex::Match& match : matches) rows_max = std::max(rows_max, match.position + 1UL);
  SortByKey(std::span(matches),
            [&](const KeyIndex::Match& match) { return Key{0, match.task * rows_max + match.position}; });
  std::vector<const FileTask*> matched(tasks_.size());
  for (const KeyIndex::Match& match : matches) matched[match.task] = &tasks_[match.task];
  std::erase(matched, nullptr);
  dead_.Load(matched);
  std::vector<const iceberg::Bitmap*> dead(tasks_.size());
  for (const FileTask* task : matched) dead[task - tasks_.data()] = &dead_.Of(*task);
  std::erase_if(matches, [&](const KeyIndex::Match& match) {
    return dead[match.task]->contains(match.position) || newly_dead_[match.task].contains(match.position);
  });
  return matches;
}

StoredRows RowDeleter::Read(std::span<const Key> keys, const iceberg::Type& columns) {
  const std::vector<KeyIndex::Match> matches = Find(keys);
  std::vector<FileTask> inputs;
  std::vector<std::span<const KeyIndex::Match>> sought;
  for (const auto& own : matches | std::views::chunk_by(IsOfSameTask)) {
    sought.emplace_back(own);
    FileTask& input = inputs.emplace_back(tasks_[own.front().task]);
    input.position_deletes.clear();
    for (const KeyIndex::Match& match : own) input.AddCandidate(match.position);
  }

  StoredRows stored{.row_of_key = std::vector(keys.size(), ChangeBatch::kNone)};
  std::vector<BatchPtr> batches;
  int32_t count = 0;
  Scan scan(table_, inputs, {columns});
  for (Scan::Cursor cursor(scan); const auto rows = cursor.Next();) {
    const auto own = sought[cursor.task()];
    std::vector<int32_t> picks;
    for (auto match = std::ranges::lower_bound(own, rows->first_position, {}, &KeyIndex::Match::position);
         match != own.end() && match->position < rows->first_position + rows->batch->num_rows(); ++match) {
      const auto row = static_cast<int32_t>(match->position - rows->first_position);
      if (!rows->live.empty() && rows->live[row] == 0) continue;
      picks.push_back(row);
      stored.row_of_key[match->key] = count++;
    }
    batches.push_back(TakeRows(rows->batch, picks));
  }
  stored.rows = Concatenate(ToArrow(columns), batches);
  return stored;
}

std::vector<FileTask> RowDeleter::TasksThat(const std::function<bool(const iceberg::DataFile&)>& is_wanted) const {
  std::vector<FileTask> wanted;
  for (size_t i = 0; i < tasks_.size(); ++i) {
    if (!is_wanted(*tasks_[i].file)) continue;
    wanted.emplace_back(tasks_[i]).more_deletes.push_back(
        PositionDeleteFilter([this, i]() -> const iceberg::Bitmap& { return newly_dead_[i]; }));
  }
  return wanted;
}

std::vector<int64_t> RowDeleter::Delete(std::span<const Key> keys) {
  std::vector<int64_t> row_ids(keys.size(), kInheritedRowId);
  for (size_t first = 0; first < keys.size(); first += kLotKeys) {
    const std::vector<KeyIndex::Match> matches = Find(keys.subspan(first, std::min(kLotKeys, keys.size() - first)));
    for (const auto& own : matches | std::views::chunk_by(IsOfSameTask)) {
      const std::optional<int64_t>& first_row_id = tasks_[own.front().task].file->first_row_id;
      // Of a key's copies the newest is the one that equality deletes may have left, and tasks are oldest first.
      for (const auto& [key, task, position, row_id] : own)
        row_ids[first + key] = row_id == kInheritedRowId && first_row_id ? *first_row_id + position : row_id;
      const std::vector positions(std::from_range, own | std::views::transform(&KeyIndex::Match::position));
      newly_dead_[own.front().task] |= iceberg::Bitmap(positions.size(), positions.data());
    }
  }
  return row_ids;
}

void RowDeleter::DeleteKeysOf(const std::vector<FileTask>& others) {
  std::vector<Key> keys;
  const auto delete_lot = [&] {
    SortByKey(std::span(keys), std::identity());
    Delete(std::exchange(keys, {}));
  };
  Scan(table_, others, {index_.key()}).ForEach([&](const FileRows& rows) {
    keys.append_range(KeysOf(rows.LiveRows()->columns()));
    if (keys.size() >= 8 * kLotKeys) delete_lot();
  });
  delete_lot();
}

bool RowDeleter::DeleteOneEach(std::vector<Key> keys) {
  std::ranges::sort(keys);
  std::vector<size_t> wanted;
  for (const auto& same : keys | std::views::chunk_by(std::equal_to())) wanted.push_back(same.size());
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
  for (const KeyIndex::Match& match : Find(keys)) {
    if (wanted[match.key] > 0 && newly_dead_[match.task].addChecked(match.position)) --wanted[match.key];
  }
  return std::ranges::count(wanted, 0) == std::ssize(wanted);
}

void RowDeleter::Finish(Change& change) {
  std::vector<DeadRows::NewDeletes> more;
  std::vector<const FileTask*> misplaced;
  for (auto&& [task, dead] : std::views::zip(tasks_, newly_dead_)) {
    Count(Counter::kRowsReplaced, static_cast<int64_t>(dead.cardinality()));
    const bool is_misplaced = task.position_deletes.size() == 1 && IsMisplacedVector(*task.position_deletes[0]);
    if (is_misplaced) misplaced.push_back(&task);
    if (is_misplaced || !dead.isEmpty()) more.emplace_back(&task, std::move(dead));
  }
  if (!misplaced.empty()) dead_.Load(misplaced);
  dead_.Add(more, change);
  std::erase_if(change.added, [&](const iceberg::DataFile& file) {
    const bool is_needless = change.removed.erase(file.identity()) > 0;
    // Another attempt may need a file that this one has not written.
    if (is_needless && change.transient.contains(file.path)) table_.environment().store.Delete(file.path);
    return is_needless;
  });
}

}  // namespace meltrun::table
