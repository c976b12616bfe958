#include "optimize/erase/eraser.h"

#include <absl/strings/strip.h>
#include <unistd.h>

#include <filesystem>

#include "iceberg/evolution.h"
#include "iceberg/time_travel.h"
#include "optimize/clean/cleaner.h"
#include "optimize/clean/retention.h"
#include "optimize/erase/orphans.h"
#include "optimize/optimizer.h"
#include "storage/data_cache.h"
#include "storage/stores.h"
#include "table/commit/commit.h"
#include "table/gc/purge.h"
#include "table/key_index/key_index.h"
#include "table/write/dead_rows.h"
#include "table/write/erased_rows.h"

namespace meltrun::optimize {
namespace {

// Each round deletes the rows, rewrites their files and expires the snapshots that have those. Another follows until a
// search finds nothing, since a writer or an optimizer may have copied a row meanwhile.
class Eraser {
 public:
  Eraser(table::Table& table, const RowCondition& condition, const ErasureOptions& options)
      : table_(table), condition_(condition), options_(options) {}

  ErasureReport Run() && {
    table::RequireWritable(table_.metadata());
    if (const auto reason = WhyNotPurged(table_, [&](const std::string& notice) { report_.notices.push_back(notice); }))
      throw Error(*reason + ", so none of its files can be deleted", "Give the table files of its own first.");
    const std::set<std::string> empty_folders = EmptyFolders();
    RunRounds();
    DeleteOrphans();
    if (options_.dry_run) return std::move(report_);
    ClearDataCache();
    table::KeyIndex::RemoveAllOf(table_, report_.files);
    RemoveEmptyFolders(empty_folders);
    return std::move(report_);
  }

 private:
  void RunRounds() {
    constexpr int kRoundsMax = 10;
    for (int round = 0; RunRound(); ++round) {
      if (round == kRoundsMax)
        throw Error("matching rows keep arriving", "Stop them at the source, and run the command again.");
    }
  }

  // Returns whether another round is needed.
  bool RunRound() try {
    table_.Refresh();
    FileHistory history;
    history.Update(table_);
    const FoundRows found = FindRows(table_, history, condition_);
    report_.files.insert_range(found.files);
    const auto must_expire = [&](const iceberg::Snapshot& snapshot) {
      return history.Lists(snapshot.id, report_.files) || !CanBeSearched(snapshot, found);
    };
    if (found.files.empty() &&
        std::ranges::none_of(table_.metadata().SnapshotsInOrder(), [&](const auto* one) { return must_expire(*one); }))
      return false;
    options_.on_found(found);
    std::set<std::string> current;
    const table::LiveFiles live = ListFiles(table_, table_.current_snapshot());
    for (const iceberg::FilePtr& file : std::array{live.data, live.deletes} | std::views::join) {
      if (found.files.contains(file->path)) current.insert(file->path);
    }
    report_.files_rewritten += std::ssize(current);
    for (const table::Key& key : found.keys) keys_.insert(key);
    report_.keys = found.has_key ? std::ssize(keys_) : 0;
    if (options_.dry_run) {
      Foresee(found, must_expire);
      return false;
    }
    DeleteRows(found);
    if (!current.empty()) Optimize(table_, {.purged_files = current});
    table::Commit(table_, [&] {
      return table::Change{.metadata = table_.metadata(), .summary = Summary(), .purges_manifests = true};
    });
    history.Update(table_);
    const CleaningReport cleaned =
        Cleaner().Clean(table_, {.deletes_old_metadata = false}, {.must_expire = must_expire});
    report_.snapshots_expired.insert_range(cleaned.snapshots_expired);
    report_.refs_expired.insert_range(cleaned.refs_expired);
    return true;
  } catch (const Error& error) {
    // Cleaning may have removed an old snapshot's files during the search.
    if (error.kind() != ErrorKind::kNotFound || !table_.Refresh()) throw;
    return true;
  }

  static Properties Summary() { return {{"meltrun.erase", "true"}}; }

  // A column that was replaced to change its type cannot be read from the snapshots before that.
  bool CanBeSearched(const iceberg::Snapshot& snapshot, const FoundRows& found) const {
    const iceberg::Type& then = ViewOfSnapshot(table_.metadata(), snapshot.id).schema->row;
    iceberg::Type needed = condition_.columns;
    if (found.has_key) needed.fields.append_range(found.columns.fields);
    return RestoreReplacedColumns(needed, then).empty();
  }

  void Foresee(const FoundRows& found, const std::function<bool(const iceberg::Snapshot&)>& must_expire) {
    for (const auto& [task, positions] : LivePositionsOf(table_, found, condition_))
      report_.live_rows += static_cast<int64_t>(positions.cardinality());
    iceberg::TableMetadata later = table_.metadata();
    later.refs.erase("main");  // The erasure would have moved it on.
    const Expiry expiry = PlanForcedExpiry(later, must_expire);
    report_.snapshots_expired = expiry.snapshots;
    report_.refs_expired = expiry.refs;
  }

  // One commit deletes the live rows, and makes writers ignore later changes to them.
  void DeleteRows(const FoundRows& found) {
    const std::vector keys(std::from_range, found.keys);
    const std::string erased = options_.keeps_rows_out ? table::ErasedRows::Add(table_, keys) : "";
    int64_t count = 0;
    table::Commit(table_, [&] {
      table::Change change{.metadata = table_.metadata(), .summary = Summary(), .staged_ms = NowMs()};
      if (options_.keeps_rows_out) change.metadata.properties[table::kErasedProperty] = erased;
      const auto live = LivePositionsOf(table_, found, condition_);
      std::vector<const table::FileTask*> tasks;
      std::vector<table::DeadRows::NewDeletes> deletes;
      count = 0;
      for (const auto& [task, positions] : live) {
        deletes.emplace_back(tasks.emplace_back(&task), positions);
        count += static_cast<int64_t>(positions.cardinality());
      }
      table::DeadRows dead(table_);
      dead.Load(tasks);
      dead.Add(deletes, change);
      return change;
    });
    report_.live_rows += count;
  }

  // Afterwards no commit can add a matching file that has been written by now. The new snapshot fails the commits under
  // way, the new property makes writers write their files anew, and the rounds remove what an optimizer has copied
  // from.
  void FenceWriters() {
    const std::string erased = table::ErasedRows::Add(table_, {});
    table::Commit(table_, [&] {
      table::Change change{.metadata = table_.metadata(), .summary = Summary(), .purges_manifests = true};
      change.metadata.properties[table::kErasedProperty] = erased;
      return change;
    });
    RunRounds();
  }

  // A file's age does not tell whether a crash has left it or a writer is about to commit it. So a file is deleted only
  // if it is an orphan both before and after the writers are fenced.
  void DeleteOrphans() {
    ErasedOrphans orphans = FindErasedOrphans(table_, condition_);
    if (!options_.dry_run && !orphans.files.empty()) {
      const std::set<std::string> fenced(std::from_range, orphans.files);
      FenceWriters();
      orphans = FindErasedOrphans(table_, condition_);
      std::erase_if(orphans.files, [&](const std::string& file) { return !fenced.contains(file); });
      // Lists and manifests go first, so that a crash leaves the files by which they are found.
      for (const std::string& file : orphans.files | std::views::reverse) table_.environment().store.Delete(file);
    }
    for (const std::string& file : orphans.files) {
      if (!file.contains("/metadata/")) report_.files.insert(file);
    }
    for (const std::string& file : orphans.unreadable)
      report_.notices.push_back(
          fmt::format("{} is not part of the table and cannot be read. Delete it unless it is being written", file));
  }

  // All of the table's bytes go, since the cache may still have files that another machine or engine has deleted.
  void ClearDataCache() {
    const storage::DataCache cache(table_.environment().cache_folder, /*bytes_max=*/0);
    if (cache.RemoveTable(table_.metadata().uuid)) return;
    report_.notices.push_back(
        fmt::format("the data cache cannot be cleared, and may hold erased rows. Delete {}", cache.folder().native()));
  }

  // On a local disk only. An erasure that crashed may have emptied them.
  std::set<std::string> EmptyFolders() const {
    namespace fs = std::filesystem;
    const std::string data = storage::CanonicalLocation(table_.metadata().DataFolder());
    std::set<std::string> folders;
    if (!data.starts_with("file://")) return folders;
    std::error_code ignored;
    for (const auto& entry : fs::recursive_directory_iterator(absl::StripPrefix(data, "file://"), ignored)) {
      if (entry.is_directory(ignored) && fs::is_empty(entry, ignored))
        folders.insert("file://" + entry.path().native());
    }
    return folders;
  }

  // The name of a partition's folder on a local disk is a value of its rows. Of the empty folders, only `folders` and
  // those of the erased files go, since a writer may have just created another.
  void RemoveEmptyFolders(std::set<std::string> folders) const {
    const auto parent_of = [](const std::string& location) { return location.substr(0, location.rfind('/')); };
    for (const std::string& file : report_.files) folders.insert(parent_of(storage::CanonicalLocation(file)));
    const std::string data = storage::CanonicalLocation(table_.metadata().DataFolder()) + "/";
    for (std::string folder : folders) {
      while (folder.starts_with(data) && folder.starts_with("file://") &&
             rmdir(std::string(absl::StripPrefix(folder, "file://")).c_str()) == 0)
        folder = parent_of(folder);
    }
  }

  int64_t NowMs() const { return table_.environment().clock.NowMs(); }

  table::Table& table_;
  const RowCondition& condition_;
  const ErasureOptions& options_;
  absl::flat_hash_set<table::Key> keys_;
  ErasureReport report_;
};

}  // namespace

ErasureReport Erase(table::Table& table, const RowCondition& condition, const ErasureOptions& options) {
  return Eraser(table, condition, options).Run();
}

}  // namespace meltrun::optimize
