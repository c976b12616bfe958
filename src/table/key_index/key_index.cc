#include "table/key_index/key_index.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <deque>

#include "base/hash.h"
#include "base/units.h"
#include "table/read/scan.h"
#include "table/write/key_sort.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

constexpr uint32_t kNotLive = UINT32_MAX;

std::filesystem::path FolderFor(const Table& table, const Type& key) {
  std::string identity = table.metadata().uuid;
  for (const Field& field : key.fields) identity += fmt::format(" {} {}", field.id, ToString(field.type));
  return table.environment().cache_folder / "keys" / fmt::format("{:016x}", Hash64(identity));
}

// Iterates over a run's entries for a merge. It renumbers their files by `new_files`, and skips the entries of files
// that map to kNotLive.
class MergeInput {
 public:
  MergeInput(const KeyRun& run, std::vector<uint32_t> new_files)
      : reader_(run), blocks_(run.blocks()), new_files_(std::move(new_files)) {}

  const KeyEntry& head() const { return entries_[next_]; }
  // Moves to the next entry, and returns false at the end. Must be called once before the first entry.
  bool Advance() {
    for (++next_; next_ >= entries_.size(); next_ = 0) {
      if (next_block_ == blocks_) return false;
      const KeyBlock block = reader_.Read(next_block_++);
      entries_.resize(block.size());
      size_t kept = 0;
      for (size_t i = 0; i < block.size(); ++i) {
        KeyEntry& entry = entries_[kept] = block[i];
        entry.file = new_files_[entry.file];
        kept += entry.file != kNotLive ? 1 : 0;
      }
      entries_.resize(kept);
    }
    return true;
  }

 private:
  KeyRun::Reader reader_;
  size_t blocks_;
  std::vector<uint32_t> new_files_;
  std::vector<KeyEntry> entries_;
  size_t next_ = 0;
  size_t next_block_ = 0;
};

// A k-way merge. Each input must be at its first entry.
void MergeInto(KeyRun& merged, std::vector<MergeInput*> heap) {
  const auto is_later = [](const MergeInput* a, const MergeInput* b) { return b->head().key < a->head().key; };
  std::ranges::make_heap(heap, is_later);
  while (!heap.empty()) {
    merged.Add(heap[0]->head());
    if (!heap[0]->Advance()) {
      heap[0] = heap.back();
      heap.pop_back();
    }
    // Sift the top down. It often stays in place, which pop_heap and push_heap would take two passes to find.
    for (size_t parent = 0, child = 1; child < heap.size(); parent = child, child = 2 * child + 1) {
      if (child + 1 < heap.size() && is_later(heap[child], heap[child + 1])) ++child;
      if (!is_later(heap[parent], heap[child])) break;
      std::swap(heap[parent], heap[child]);
    }
  }
}

}  // namespace

KeyIndex::KeyIndex(const Table& table, Type key)
    : table_(table),
      key_(std::move(key)),
      folder_(FolderFor(table, key_)),
      instance_token_(table.environment().key_indexes) {}

// Only small runs stay in memory. The limit is higher if the cache folder is not writable.
KeyIndex::RunPtr KeyIndex::MakeRun(std::vector<std::string> files, const std::function<void(KeyRun&)>& fill) const {
  const int64_t share = table_.environment().memory_bytes / 16 / (instance_token_.use_count() - 1);
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  const int64_t most = stores_all_runs_ ? 0 : access(folder_.c_str(), W_OK) == 0 ? 256 * kKiB : 32 * kMiB;
  auto run = std::make_unique<KeyRun>(std::move(files), folder_, std::min(share, most));
  fill(*run);
  run->Finish();
  return run;
}

// A stored run that covers none of the files may be another process's, or be for a rewrite that has yet to commit. So
// such a run is deleted only on this index's first look at the folder, or once it is a day old.
void KeyIndex::AdoptStoredRuns(std::vector<FileTask>& unindexed) {
  std::error_code ignored;
  const auto abandoned_before = std::filesystem::file_time_type::clock::now() - std::chrono::days(1);
  for (const auto& entry : std::filesystem::directory_iterator(folder_, ignored)) {
    if (std::ranges::contains(runs_, entry.path(), &KeyRun::path)) continue;
    try {
      const bool is_old = entry.last_write_time() < abandoned_before;
      if (entry.path().extension() != KeyRun::kStoredExtension) {
        if (is_old) std::filesystem::remove(entry.path(), ignored);
        continue;
      }
      auto run = std::make_unique<KeyRun>(entry.path());
      const absl::flat_hash_set<std::string_view> known(run->files().begin(), run->files().end());
      if (std::erase_if(unindexed, [&](const FileTask& task) { return known.contains(task.file->path); }) > 0) {
        runs_.push_back(std::move(run));
      } else if (is_old || !has_searched_) {
        run->Discard();
      }
    } catch (const std::exception&) {
      std::filesystem::remove(entry.path(), ignored);
    }
  }
  has_searched_ = true;
}

void KeyIndex::RemoveAllOf(const Table& table, const std::set<std::string>& other_files) {
  const auto is_own = [&](const std::string& file) {
    return file.starts_with(table.metadata().DataFolder() + "/") || other_files.contains(file);
  };
  std::error_code ignored;
  for (const auto& folder : std::filesystem::directory_iterator(table.environment().cache_folder / "keys", ignored)) {
    for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
      if (entry.path().extension() != KeyRun::kStoredExtension) continue;
      try {
        if (std::ranges::none_of(KeyRun(entry.path()).files(), is_own)) continue;
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a damaged run is of no use to any table.
      }
      std::filesystem::remove(entry.path(), ignored);
    }
  }
}

void KeyIndex::Prepare(const std::vector<DataFile>& files) && {
  stores_all_runs_ = true;
  std::vector<FileTask> tasks;
  for (const DataFile& file : files) {
    task_of_file_[file.path] = tasks.size();
    tasks.push_back({std::make_shared<const DataFile>(file)});
  }
  ReadKeys(tasks);
}

int64_t KeyIndex::StoredBytes() const {
  int64_t bytes = 0;
  std::error_code failure;  // There may be no folder, and runs come and go.
  for (const auto& file : std::filesystem::directory_iterator(folder_, failure)) {
    const uintmax_t size = file.file_size(failure);
    bytes += failure ? 0 : static_cast<int64_t>(size);
  }
  return bytes;
}

std::vector<KeyIndex::Match> KeyIndex::Find(const std::vector<FileTask>& live, std::span<const Key> keys) {
  try {
    SyncWith(live);
    return Search(keys);
  } catch (const KeyRun::Damaged&) {
    // Rebuild the index from the data files.
    for (const RunPtr& run : runs_) run->Discard();
    runs_.clear();
  }
  SyncWith(live);
  return Search(keys);
}

void KeyIndex::Add(std::vector<std::string> files, const std::function<void(KeyRun&)>& fill) {
  runs_.emplace_back(MakeRun(std::move(files), fill))->Keep();
}

void KeyIndex::SyncWith(const std::vector<FileTask>& live) {
  task_of_file_.clear();
  for (size_t i = 0; i < live.size(); ++i) task_of_file_[live[i].file->path] = i;

  // Drop each run that covers no live file beyond those that the larger runs cover.
  std::ranges::sort(runs_, std::greater(), &KeyRun::size);
  absl::flat_hash_set<std::string_view> seen;
  for (RunPtr& run : runs_) {
    const size_t before = seen.size();
    for (const std::string& file : run->files()) {
      if (task_of_file_.contains(file)) seen.insert(file);
    }
    if (seen.size() > before) continue;
    run->Discard();
    run.reset();
  }
  std::erase(runs_, nullptr);

  std::vector<FileTask> unindexed;
  for (const FileTask& task : live) {
    if (!seen.contains(task.file->path)) unindexed.push_back({task.file});
  }
  if (!unindexed.empty()) AdoptStoredRuns(unindexed);
  MergeSimilarRuns();
  ReadKeys(unindexed);
}

// Reads the key columns of the files, and adds runs for them.
void KeyIndex::ReadKeys(const std::vector<FileTask>& unindexed) {
  Type columns = key_;
  columns.fields.push_back(RowIdField());
  std::vector<std::string> files;
  std::vector<KeyEntry> entries;
  const size_t entries_max = std::min(table_.environment().memory_bytes / 32, 8 * kMiB) / sizeof(KeyEntry);
  std::vector<RunPtr> parts;  // A part may end within a file, so only the merged parts can be kept as a run.
  for (const FileTask& task : unindexed) {
    Invariant(std::in_range<uint32_t>(task.file->record_count));
    files.push_back(task.file->path);
    Scan(table_, {task}, {columns}).ForEach([&](const FileRows& rows) {
      const arrow::ArrayVector& arrays = rows.batch->columns();
      const auto& row_ids = As<arrow::Int64Array>(*arrays.back());
      for (int64_t row = 0; const Key& key : KeysOf({arrays.begin(), arrays.end() - 1})) {
        entries.push_back({key, row_ids.IsNull(row) ? kInheritedRowId : row_ids.Value(row),
                           static_cast<uint32_t>(files.size() - 1), static_cast<uint32_t>(rows.first_position + row)});
        ++row;
        if (entries.size() >= entries_max) parts.push_back(RunOf(files, std::exchange(entries, {})));
      }
    });
    if (parts.empty() && &task != &unindexed.back()) continue;
    parts.push_back(RunOf(std::exchange(files, {}), std::exchange(entries, {})));
    runs_.push_back(parts.size() == 1 ? std::move(parts[0]) : Merge(parts));
    runs_.back()->Keep();
    parts.clear();
    MergeSimilarRuns();
  }
}

KeyIndex::RunPtr KeyIndex::RunOf(std::vector<std::string> files, std::vector<KeyEntry> entries) const {
  SortByKey(std::span(entries), &KeyEntry::key);
  return MakeRun(std::move(files), [&](KeyRun& run) {
    for (const KeyEntry& entry : entries) run.Add(entry);
  });
}

// Merges the smallest runs while they are of similar size, so that a search visits a logarithmic number of runs.
void KeyIndex::MergeSimilarRuns() {
  if (runs_.size() < 2) return;
  std::ranges::sort(runs_, std::greater(), &KeyRun::size);
  size_t first = runs_.size() - 1;
  for (size_t tail = runs_[first]->size(); first > 0 && runs_[first - 1]->size() <= 2 * tail;)
    tail += runs_[--first]->size();
  if (first + 1 == runs_.size()) return;
  RunPtr merged = Merge(std::span(runs_).subspan(first));
  merged->Keep();
  for (; runs_.size() > first; runs_.pop_back()) runs_.back()->Discard();
  runs_.push_back(std::move(merged));
}

// Merges runs into one, dropping the entries of files that are no longer live.
KeyIndex::RunPtr KeyIndex::Merge(std::span<const RunPtr> runs) const {
  std::vector<std::string> files;
  absl::flat_hash_map<std::string_view, uint32_t> index_of_file;
  std::deque<MergeInput> inputs;
  std::vector<MergeInput*> heap;
  for (const RunPtr& run : runs) {
    std::vector<uint32_t> new_files;
    for (const std::string& file : run->files()) {
      const bool live = task_of_file_.contains(file);
      if (live && index_of_file.try_emplace(file, files.size()).second) files.push_back(file);
      new_files.push_back(live ? index_of_file[file] : kNotLive);
    }
    if (inputs.emplace_back(*run, std::move(new_files)).Advance()) heap.push_back(&inputs.back());
  }
  return MakeRun(std::move(files), [&](KeyRun& merged) { MergeInto(merged, std::move(heap)); });
}

std::vector<KeyIndex::Match> KeyIndex::Search(std::span<const Key> keys) const {
  std::vector<Match> matches;
  for (const RunPtr& run : runs_) {
    std::vector<uint32_t> tasks;
    for (const std::string& file : run->files()) {
      const auto task = task_of_file_.find(file);
      tasks.push_back(task == task_of_file_.end() ? kNotLive : task->second);
    }
    run->Find(keys, [&](uint32_t key, const KeyEntry& entry) {
      if (tasks[entry.file] != kNotLive) matches.push_back({key, tasks[entry.file], entry.position, entry.row_id});
    });
  }
  return matches;
}

}  // namespace meltrun::table
