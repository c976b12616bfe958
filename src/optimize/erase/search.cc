#include "optimize/erase/search.h"

#include "base/flags.h"
#include "base/units.h"
#include "iceberg/arrow_types.h"
#include "table/index/lookup.h"
#include "table/write/erased_rows.h"
#include "table/write/key_columns.h"

namespace meltrun::optimize {
namespace {

using iceberg::Predicate;
using table::FileTask;
using table::Key;

constexpr size_t kErasedKeysMax = 1'000'000;

// A condition that the rows with the found keys meet.
RowCondition HasFoundKey(const FoundRows& found, const RowCondition& condition) {
  return {found.Bounds(condition), found.columns, std::bind_front(&FoundRows::TestKeys, &found)};
}

class RowSearch {
 public:
  RowSearch(const table::Table& table, const FileHistory& history, const RowCondition& condition)
      : table_(table), history_(history), condition_(condition) {
    found_.columns = table::ErasedRows::IdentifyingColumns(table.metadata());
    found_.has_key = !table::KeyColumns(table.metadata()).empty();
    for (const iceberg::FilePtr& file : ListFiles(table, table.current_snapshot()).data) current_.insert(file->path);
  }

  FoundRows Run() && {
    ForMatchingRows(table_, AllRows(condition_.predicate), condition_, found_.columns,
                    [&](const FileTask& task, const BatchPtr& rows, auto&&...) {
                      found_.files.insert(task.file->path);
                      AddKeys(rows);
                    });
    if (!found_.has_key || found_.keys.empty()) return std::move(found_);
    SpareKeysWithOtherLiveRows();
    const RowCondition has_key = HasFoundKey(found_, condition_);
    const auto note_file = [&](const FileTask& task, auto&&...) { found_.files.insert(task.file->path); };
    ForMatchingRows(table_, AllRows(has_key.predicate), has_key, found_.columns, note_file);
    ForMatchingRows(table_, EqualityDeletes(has_key.predicate), has_key, found_.columns, note_file);
    return std::move(found_);
  }

 private:
  const iceberg::Type& row() const { return table_.metadata().schema().row; }
  std::vector<FileTask> LiveRows(const Predicate& filter) const {
    return table::ScanPlan::Of(table_, table_.current_snapshot(), filter, row()).tasks;
  }

  // The data files of all snapshots that may match, without their deletes. An index knows only the current ones.
  std::vector<FileTask> AllRows(const Predicate& filter) const {
    std::vector<FileTask> tasks;
    for (const FileTask& task : LiveRows(filter)) tasks.push_back({.file = task.file, .candidates = task.candidates});
    const auto may_match = table::MayHoldMatches(table_.metadata(), filter);
    for (const auto& [path, file] : history_.files()) {
      if (file->content == iceberg::Content::kData && history_.IsInUse(path) && !current_.contains(path) &&
          may_match(*file))
        tasks.push_back({file});
    }
    return tasks;
  }

  std::vector<FileTask> EqualityDeletes(const Predicate& filter) const {
    std::vector<FileTask> tasks;
    const auto may_match = table::MayHoldMatches(table_.metadata(), filter);
    for (const auto& [path, file] : history_.files()) {
      if (file->content == iceberg::Content::kEqualityDeletes && history_.IsInUse(path) && may_match(*file))
        tasks.push_back({file});
    }
    return tasks;
  }

  void AddKeys(const BatchPtr& rows) {
    std::vector<int32_t> fresh;
    for (int32_t row = 0; const Key& key : table::KeysOf(rows->columns())) {
      if (found_.keys.insert(key).second) fresh.push_back(row);
      ++row;
    }
    if (found_.has_key && !fresh.empty()) found_.values.push_back(TakeRows(rows, fresh));
    if (found_.keys.size() > kErasedKeysMax)
      throw Error::Usage(fmt::format("the condition matches over {} rows", FormatCount(kErasedKeysMax)),
                         "Erase them in parts.");
  }

  // Only an earlier version of such a key matches, and the key's present row is not asked for.
  void SpareKeysWithOtherLiveRows() {
    absl::flat_hash_set<Key> spared;
    const RowCondition has_key = HasFoundKey(found_, condition_);
    ForMatchingRows(table_, LiveRows(has_key.predicate), has_key, found_.columns,
                    [&](const FileTask&, const BatchPtr& rows, auto&&...) {
                      for (const Key& key : table::KeysOf(rows->columns())) spared.insert(key);
                    });
    ForMatchingRows(table_, LiveRows(condition_.predicate), condition_, found_.columns,
                    [&](const FileTask&, const BatchPtr& rows, auto&&...) {
                      for (const Key& key : table::KeysOf(rows->columns())) spared.erase(key);
                    });
    found_.keys.clear();
    for (const BatchPtr& rows : std::exchange(found_.values, {})) {
      std::vector<uint8_t> counts;
      for (const Key& key : table::KeysOf(rows->columns())) counts.push_back(spared.contains(key) ? 0 : 1);
      AddKeys(TakeRows(rows, FlaggedRows(counts)));
    }
  }

  const table::Table& table_;
  const FileHistory& history_;
  const RowCondition& condition_;
  absl::flat_hash_set<std::string> current_;  // The paths of the current snapshot's data files.
  FoundRows found_;
};

}  // namespace

void FileHistory::Update(const table::Table& table) {
  const table::Table walker(table.environment(), table.name(), table.version());
  for (const iceberg::Snapshot* snapshot : table.metadata().SnapshotsInOrder()) {
    if (manifests_of_snapshot_.contains(snapshot->id)) continue;
    const std::vector<iceberg::Manifest> manifests = walker.Manifests(snapshot);
    std::vector<iceberg::Manifest> unseen = manifests;
    std::erase_if(unseen,
                  [&](const iceberg::Manifest& manifest) { return paths_in_manifest_.contains(manifest.path); });
    for (const auto& [manifest, entries] : std::views::zip(unseen, walker.EntriesOf(unseen))) {
      std::vector<const std::string*>& paths = paths_in_manifest_[manifest.path];
      for (const auto& [status, file] : *entries) {
        const auto known = files_.try_emplace(file->path, file).first;
        paths.push_back(&known->first);
        if (status != iceberg::EntryStatus::kDeleted && used_.insert(known->first).second) known->second = file;
      }
    }
    auto& own = manifests_of_snapshot_[snapshot->id];
    for (const iceberg::Manifest& manifest : manifests) own.push_back(&paths_in_manifest_.at(manifest.path));
  }
}

bool FileHistory::Lists(int64_t snapshot_id, const std::set<std::string>& paths) const {
  const auto manifests = manifests_of_snapshot_.find(snapshot_id);
  return manifests != manifests_of_snapshot_.end() && std::ranges::any_of(manifests->second, [&](const auto* listed) {
           return std::ranges::any_of(*listed, [&](const std::string* path) { return paths.contains(*path); });
         });
}

Predicate FoundRows::Bounds(const RowCondition& condition) const {
  if (!has_key) return condition.predicate;
  if (values.empty()) return {Predicate::Op::kFalse};
  const BatchPtr all = Concatenate(values[0]->schema(), values);
  std::vector<Predicate> tests;
  for (int i = 0; i < all->num_columns(); ++i) tests.push_back(table::CoveringAll(columns.fields[i], *all->column(i)));
  return Predicate::Join(Predicate::Op::kAnd, std::move(tests));
}

void FoundRows::TestKeys(const arrow::RecordBatch& rows, std::span<uint8_t> matches) const {
  for (size_t row = 0; const Key& key : table::KeysOf(rows.columns())) matches[row++] &= keys.contains(key) ? 1 : 0;
}

void ForMatchingRows(const table::Table& table, const std::vector<FileTask>& tasks, const RowCondition& condition,
                     const iceberg::Type& columns, const VisitRows& visit) {
  std::vector<FileTask> tested = tasks;
  for (FileTask& task : condition.test ? std::span(tested) : std::span<FileTask>()) {
    task.more_deletes.push_back({condition.columns, [&](const arrow::RecordBatch& rows, int64_t,
                                                        std::span<uint8_t> live) { condition.test(rows, live); }});
  }
  table::Scan scan(table, tested, {columns, table::Filter::On(table.metadata().schema().row, condition.predicate)});
  for (table::Scan::Cursor cursor(scan); const std::optional<table::FileRows> rows = cursor.Next();) {
    const std::vector<int32_t> numbers =
        FlaggedRows(rows->live.empty() ? std::vector<uint8_t>(rows->batch->num_rows(), 1) : rows->live);
    if (!numbers.empty()) visit(tasks[cursor.task()], rows->LiveRows(), numbers, rows->first_position);
  }
}

std::vector<std::pair<FileTask, iceberg::Bitmap>> LivePositionsOf(const table::Table& table, const FoundRows& found,
                                                                  const RowCondition& condition) {
  const RowCondition sought = found.has_key ? HasFoundKey(found, condition) : condition;
  const table::ScanPlan plan =
      table::ScanPlan::Of(table, table.current_snapshot(), sought.predicate, table.metadata().schema().row);
  std::vector<std::pair<FileTask, iceberg::Bitmap>> live;
  ForMatchingRows(table, plan.tasks, sought, iceberg::Type::Struct({}),
                  [&](const FileTask& task, const BatchPtr&, std::span<const int32_t> numbers, int64_t first_position) {
                    if (live.empty() || live.back().first.file != task.file) live.emplace_back(task, iceberg::Bitmap());
                    for (const int32_t number : numbers)
                      live.back().second.add(static_cast<uint64_t>(first_position + number));
                  });
  return live;
}

FoundRows FindRows(const table::Table& table, const FileHistory& history, const RowCondition& condition) {
  return RowSearch(table, history, condition).Run();
}

}  // namespace meltrun::optimize
