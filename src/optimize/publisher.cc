#include "optimize/publisher.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <deque>

#include "table/commit/commit.h"

namespace meltrun::optimize {

using namespace iceberg;
using table::FileTask;

// The table as an attempt finds it.
class Publisher::CurrentFiles {
 public:
  explicit CurrentFiles(const table::Table& table)
      : files(ListFiles(table, table.current_snapshot())), tasks_(PairWithDeletes(table, files)) {
    for (const FileTask& task : tasks_) newest_[task.file->path] = &task;
  }

  // Null if the file has gone.
  const FileTask* Find(const FileTask& earlier) const {
    const auto task = newest_.find(earlier.file->path);
    return task == newest_.end() ? nullptr : task->second;
  }

  const table::LiveFiles files;

 private:
  std::vector<FileTask> tasks_;
  absl::flat_hash_map<std::string_view, const FileTask*> newest_;
};

// One attempt's commit.
struct Publisher::Draft {
  table::Change change;
  Work work;
  std::vector<FilePtr> rewritten;
  std::set<std::string> converted;
  std::optional<table::RowOrder> order;
};

Publisher::Publisher(table::Table& table, const TableMetadata& start,
                     std::function<void(const History::Entry&)> on_commit, std::function<void(const std::string&)> keep)
    : table_(table),
      start_(start),
      start_sequence_number_(start.current_snapshot()->sequence_number),
      on_commit_(std::move(on_commit)),
      keep_(std::move(keep)),
      anchor_(start.current_snapshot()->id),
      dead_(table) {}

// Conversions commit apart, as `delete`. Spark's rewrites look for new position deletes only in such snapshots, so
// after a `replace` one that was under way would bring the rows back.
std::set<Partition> Publisher::Publish(const std::vector<PartitionResult>& batch) {
  const auto has = [&](Task::Kind kind) {
    return std::ranges::any_of(batch, [&](const PartitionResult& one) { return !one.plan->Inputs(kind).empty(); });
  };
  if (has(Task::Kind::kConvert)) Commit(batch, std::bind_front(&Publisher::AddConversions, this, std::cref(batch)));
  if (has(Task::Kind::kRewrite)) Commit(batch, std::bind_front(&Publisher::AddRewrites, this, std::cref(batch)));
  dead_.ForgetAllBut({});
  carried_.clear();
  return std::exchange(outdated_, {});
}

void Publisher::Commit(const std::vector<PartitionResult>& batch,
                       const std::function<void(const CurrentFiles&, Draft&)>& fill) {
  const Mode mode = std::ranges::max(batch | std::views::transform([](const auto& one) { return one.plan->mode; }));
  Draft draft;
  History::Entry entry;
  const auto prepare = [&]() -> std::optional<table::Change> {
    const int64_t now_ms = table_.environment().clock.NowMs();
    draft = {{.metadata = table_.metadata(), .summary = {{kOptimizeSummaryKey, ToString(mode)}}, .staged_ms = now_ms}};
    table::Change& change = draft.change;
    // After a rollback the tasks may have dropped rows that are back. After an upgrade their files lack row ids.
    if (!table_.metadata().IsAncestor(anchor_) || table_.metadata().format_version != start_.format_version) {
      for (const PartitionResult& partition : batch) outdated_.insert(partition.plan->partition);
      return std::nullopt;
    }
    const CurrentFiles current(table_);
    fill(current, draft);
    DropUnusedDeletes(table_, change, [&](const DataFile& file, const DataFile& deletes) {
      const bool was_loose = !deletes.only_target() && deletes.file_sequence_number <= start_sequence_number_;
      return was_loose && (converted_.contains(file.path) || draft.converted.contains(file.path));
    });
    if (change.added.empty() && change.removed.empty()) return std::nullopt;

    const auto goes = [&](const FilePtr& file) { return change.removed.contains(file->identity()); };
    draft.work.delete_files_removed = std::ranges::count_if(current.files.deletes, goes);
    draft.work.delete_files_added = std::ranges::count(change.added, Content::kPositionDeletes, &DataFile::content);
    draft.work.commits = 1;
    History history = History::Of(table_.metadata());
    history.Add(entry = {now_ms, ToString(mode), draft.work}, draft.rewritten);
    if (mode == Mode::kFull) history.last_full_ms = now_ms;
    if (draft.order) history.last_order = draft.order;
    history.StoreIn(change.metadata);
    return change;
  };
  const auto keep_outputs = [&] {
    for (const DataFile& file : draft.change.added) keep_(file.path);
  };
  try {
    if (table::Commit(table_, prepare)) {
      keep_outputs();
      on_commit_(entry);
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kUncertain) keep_outputs();
    throw;
  }
  if (draft.converted.empty()) return;
  converted_.merge(draft.converted);
  anchor_ = table_.current_snapshot()->id;
}

// A file that has gone meanwhile is left out. If another took over its rows, the delete files stay for that one.
void Publisher::AddConversions(const std::vector<PartitionResult>& batch, const CurrentFiles& current, Draft& draft) {
  std::vector<table::DeadRows::NewDeletes> more;
  for (const auto& [plan, results] : batch) {
    for (const TaskResult& result : results) {
      if (result.task->kind != Task::Kind::kConvert) continue;
      draft.work.task_ms += result.task_ms;
      for (const auto& [input, live] : std::views::zip(result.task->inputs, result.rewrite.origins)) {
        const FileTask* now = current.Find(input);
        if (now == nullptr || now->file->sequence_number != input.file->sequence_number) continue;
        more.emplace_back(now, live.copied)
            .positions.flip(uint64_t{0}, static_cast<uint64_t>(input.file->record_count));
        draft.converted.insert(input.file->path);
      }
    }
    draft.work.partitions += plan->Inputs(Task::Kind::kRewrite).empty() ? 1 : 0;
  }
  draft.work.data_files_converted = std::ssize(more);
  dead_.Load(std::vector(std::from_range, more | std::views::transform(&table::DeadRows::NewDeletes::task)));
  dead_.Add(more, draft.change);
}

// Equality deletes that landed meanwhile need no carrying: the outputs keep the starting sequence number, so those
// still apply. That fails only for rows that change their spec, and with it the deletes that reach them.
bool Publisher::StillFits(const PartitionResult& partition, const CurrentFiles& current) const {
  std::set<Partition> touched = {partition.plan->partition};
  for (const TaskResult& result : partition.results) {
    if (result.task->kind != Task::Kind::kRewrite) continue;
    touched.insert_range(result.rewrite.outputs | std::views::transform(&DataFile::partition));
    for (const FileTask& input : result.task->inputs) {
      const FileTask* now = current.Find(input);
      if (now == nullptr) continue;
      const bool was_added_again = now->file->file_sequence_number > start_sequence_number_;
      if (was_added_again || now->file->first_row_id.has_value() != input.file->first_row_id.has_value()) return false;
    }
  }
  return touched.size() == 1 || std::ranges::none_of(current.files.deletes, [&](const FilePtr& deletes) {
           return deletes->content == Content::kEqualityDeletes && deletes->sequence_number > start_sequence_number_ &&
                  touched.contains(deletes->partition) &&
                  !table_.metadata().SpecById(deletes->partition.spec_id).is_unpartitioned();
         });
}

// All rows of an input that has gone count as deleted: whatever is left of them, another file holds now.
Bitmap Publisher::DeadPlaces(const TaskResult& result, const CurrentFiles& current) {
  Bitmap places;
  for (size_t i = 0; const FileTask& input : result.task->inputs) {
    const FileTask* now = current.Find(input);
    if (now == nullptr || now->PositionDeleteIdentities() != input.PositionDeleteIdentities()) {
      const Bitmap& dead = now ? dead_.Of(*now) : result.rewrite.origins[i].copied;
      Carried& carried = carried_[&input];
      if (!carried.positions.isSubset(dead)) carried = {};
      carried.places |= result.rewrite.PlacesOf(i, dead - carried.positions);
      carried.positions = dead;
      places |= carried.places;
    }
    ++i;
  }
  return places;
}

void Publisher::AddRewrites(const std::vector<PartitionResult>& batch, const CurrentFiles& current, Draft& draft) {
  table::Change& change = draft.change;
  std::vector<const TaskResult*> results;
  std::vector<const FileTask*> changed;
  for (const PartitionResult& partition : batch) {
    if (!StillFits(partition, current)) outdated_.insert(partition.plan->partition);
    if (outdated_.contains(partition.plan->partition)) continue;
    draft.work.partitions += partition.plan->Inputs(Task::Kind::kRewrite).empty() ? 0 : 1;
    for (const TaskResult& result : partition.results) {
      if (result.task->kind != Task::Kind::kRewrite) continue;
      results.push_back(&result);
      if (const auto& sorting = result.task->sorting) draft.order = sorting->order;
      for (const FileTask& input : result.task->inputs) {
        const FileTask* now = current.Find(input);
        if (now == nullptr) continue;
        const bool is_first_copy = change.removed.insert(now->file->identity()).second;
        if (is_first_copy && now->PositionDeleteIdentities() != input.PositionDeleteIdentities())
          changed.push_back(now);
        draft.rewritten.push_back(now->file);
        draft.work += {.bytes_read = now->file->size_bytes, .data_files_sorted = result.task->sorting ? 1 : 0};
      }
    }
  }
  dead_.Load(changed);

  std::deque<FileTask> outputs;
  std::vector<table::DeadRows::NewDeletes> more;
  for (const TaskResult* result : results) {
    change.staged_ms = std::min(change.staged_ms, result->started_ms);
    draft.work.task_ms += result->task_ms;
    std::vector<Bitmap> dead = result->rewrite.PositionsAt(DeadPlaces(*result, current));
    for (const auto& [output, positions] : std::views::zip(result->rewrite.outputs, dead)) {
      const auto count = static_cast<int64_t>(positions.cardinality());
      if (count == output.record_count) continue;
      change.added.push_back(output);
      draft.work += {.data_files_added = 1,
                     .deletes_carried = count,
                     .bytes_written = output.size_bytes,
                     .rows_written = output.record_count};
      if (count > 0) more.emplace_back(&outputs.emplace_back(std::make_shared<DataFile>(output)), std::move(positions));
    }
  }
  draft.work.data_files_removed = std::ssize(draft.rewritten);
  change.rewrites_sequence_number = start_sequence_number_;
  dead_.Load(std::vector(std::from_range, more | std::views::transform(&table::DeadRows::NewDeletes::task)));
  dead_.Add(more, change);
}

}  // namespace meltrun::optimize
