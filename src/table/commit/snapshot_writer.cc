#include "table/commit/snapshot_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/random.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

// A few megabytes, which is the size that Iceberg aims for.
constexpr int64_t kManifestEntriesMax = 20'000;

// Files that may share a manifest: whether they are deletes, and their spec.
using ManifestKind = std::pair<bool, int>;

ManifestKind KindOf(const DataFile& file) { return {file.content != Content::kData, file.partition.spec_id}; }

bool IsLive(const ManifestEntry& entry) { return entry.status != EntryStatus::kDeleted; }

bool IsSmall(const Table::Entries& entries) {
  return !entries->empty() && std::ssize(*entries) < kManifestEntriesMax / 2;
}

std::map<ManifestKind, int64_t> CountSmall(const std::vector<Table::Entries>& manifests) {
  std::map<ManifestKind, int64_t> counts;
  for (const Table::Entries& entries : manifests | std::views::filter(IsSmall))
    ++counts[KindOf(*entries->front().file)];
  return counts;
}

// The counters that other engines show and sometimes plan by.
class Summary {
 public:
  void Count(const DataFile& file, EntryStatus status) {
    const auto add = [&](const std::string& name, int64_t amount, std::string_view when_gone = "removed-") {
      if (status == EntryStatus::kDeleted) {
        counts_[std::string(when_gone) + name] += amount;
        return;
      }
      if (status == EntryStatus::kAdded) counts_["added-" + name] += amount;
      if (const auto total = counts_.find("total-" + name); total != counts_.end()) total->second += amount;
    };
    add("files-size", file.content_bytes());
    if (file.content == Content::kData) {
      add("data-files", 1, "deleted-");
      add("records", file.record_count, "deleted-");
      return;
    }
    const std::string kind = file.content == Content::kEqualityDeletes ? "equality" : "position";
    add("delete-files", 1);
    add(file.is_vector() ? "dvs" : kind + "-delete-files", 1);
    add(kind + "-deletes", file.record_count);
  }

  void AddTo(Properties& summary, bool is_rewrite) const {
    const bool deletes = counts_.contains("added-delete-files") || counts_.contains("removed-delete-files") ||
                         counts_.contains("deleted-data-files");
    const bool adds = counts_.contains("added-data-files");
    summary["operation"] = is_rewrite ? "replace" : !deletes ? "append" : adds ? "overwrite" : "delete";
    for (const auto& [name, count] : counts_) summary[name] = std::to_string(count);
  }

 private:
  std::map<std::string, int64_t> counts_ = {{"total-files-size", 0},       {"total-data-files", 0},
                                            {"total-records", 0},          {"total-delete-files", 0},
                                            {"total-position-deletes", 0}, {"total-equality-deletes", 0}};
};

class SnapshotWriter {
 public:
  SnapshotWriter(const Table& table, Change& change) : table_(table), change_(change), metadata_(change.metadata) {}

  Snapshot Write() {
    const Snapshot* parent = table_.current_snapshot();
    snapshot_ = {.id = RandomPositiveInt64(),
                 .parent_id = parent ? std::optional(parent->id) : std::nullopt,
                 .sequence_number = metadata_.last_sequence_number + 1,
                 .timestamp_ms = metadata_.last_updated_ms,
                 .summary = change_.summary,
                 .schema_id = metadata_.current_schema_id};
    AddNewFiles();
    const std::vector<Manifest> untouched = CarryOver(table_.Manifests(parent));
    std::vector<Manifest> manifests = WriteManifests();
    manifests.append_range(untouched);
    if (metadata_.format_version >= 3) AssignRowIds(manifests);
    snapshot_.manifest_list =
        Stage(fmt::format("snap-{}-1-{}.avro", snapshot_.id, RandomUuid()),
              WriteManifestList(manifests, snapshot_, metadata_.format_version, change_.manifest_list_header));
    PutStaged();
    summary_.AddTo(snapshot_.summary, change_.rewrites_sequence_number.has_value());
    return snapshot_;
  }

 private:
  void AddNewFiles() {
    for (DataFile file : change_.added) {
      file.file_sequence_number = snapshot_.sequence_number;
      // Equality deletes that land during a rewrite must still apply to its output.
      const auto pinned = file.content == Content::kData ? change_.rewrites_sequence_number : std::nullopt;
      file.sequence_number = pinned.value_or(snapshot_.sequence_number);
      summary_.Count(file, EntryStatus::kAdded);
      to_write_[KindOf(file)].push_back({EntryStatus::kAdded, std::make_shared<const DataFile>(file)});
    }
  }

  // Returns the manifests that stay as they are. The others lose a file or are merged, and their entries move on.
  std::vector<Manifest> CarryOver(const std::vector<Manifest>& manifests) {
    const std::vector<Table::Entries> entries = table_.EntriesOf(manifests);
    std::map<ManifestKind, int64_t> small_count = CountSmall(entries);
    const int64_t merge_count = change_.merges_manifests ? 2
                                : metadata_.BooleanProperty("commit.manifest-merge.enabled", true)
                                    ? metadata_.IntegerProperty("commit.manifest.min-count-to-merge", 100)
                                    : INT64_MAX;

    std::vector<Manifest> untouched;
    std::set<std::string> found;
    const auto goes = [&](const ManifestEntry& entry) { return change_.removed.contains(entry.file->identity()); };
    for (const auto& [manifest, own] : std::views::zip(manifests, entries)) {
      auto live = *own | std::views::filter(IsLive);
      if (live.empty()) continue;
      const ManifestKind kind = KindOf(*live.front().file);
      const bool lacks_counts =
          !manifest.added.rows || !manifest.existing.rows || !manifest.deleted.rows;  // Version 1.
      const bool moves = lacks_counts || (IsSmall(own) && small_count[kind] >= merge_count) ||
                         std::ranges::any_of(live, goes) ||
                         (change_.purges_manifests && !std::ranges::all_of(*own, IsLive));
      if (!moves) untouched.push_back(manifest);
      for (const ManifestEntry& entry : live) {
        const EntryStatus status = moves && goes(entry) ? EntryStatus::kDeleted : EntryStatus::kExisting;
        if (status == EntryStatus::kDeleted) found.insert(entry.file->identity());
        summary_.Count(*entry.file, status);
        if (moves)
          to_write_[kind].push_back({status, status == EntryStatus::kDeleted ? AsRemoved(entry.file) : entry.file});
      }
    }
    Invariant(found == change_.removed);
    return untouched;
  }

  // A file's bounds are values of its rows, and its entry stays in the table for as long as the manifest does.
  FilePtr AsRemoved(const FilePtr& file) const {
    const Properties& properties = metadata_.properties;
    if (file->content == Content::kPositionDeletes ||
        (!properties.contains(kDeletedRowsProperty) && !properties.contains(kRollbackFloorProperty)))
      return file;
    const auto bare = std::make_shared<DataFile>(*file);
    bare->metrics = {};
    return bare;
  }

  std::vector<Manifest> WriteManifests() {
    std::vector<Manifest> manifests;
    for (auto& [kind, entries] : to_write_) {
      // So that a filter on partitions skips most of a large table's manifests.
      if (std::ssize(entries) > kManifestEntriesMax)
        std::ranges::stable_sort(entries, {},
                                 [](const ManifestEntry& entry) -> auto& { return entry.file->partition; });
      for (const auto& part : entries | std::views::chunk(kManifestEntriesMax)) {
        auto [bytes, manifest] = WriteManifest({part.begin(), part.end()}, snapshot_, metadata_);
        manifest.path = Stage(fmt::format("{}-m{}.avro", RandomUuid(), manifests.size()), std::move(bytes));
        manifests.push_back(std::move(manifest));
      }
    }
    return manifests;
  }

  void AssignRowIds(std::vector<Manifest>& manifests) {
    int64_t next = metadata_.next_row_id;
    for (Manifest& manifest : manifests) {
      if (manifest.holds_deletes || manifest.first_row_id) continue;
      manifest.first_row_id = next;
      next += manifest.added.rows.value_or(0) + manifest.existing.rows.value_or(0);
    }
    snapshot_.first_row_id = metadata_.next_row_id;
    snapshot_.added_rows = next - metadata_.next_row_id;
  }

  std::string Stage(const std::string& name, std::string bytes) {
    std::string location = metadata_.MetadataFolder() + "/" + name;
    staged_[location] = arrow::Buffer::FromString(std::move(bytes));
    change_.transient.insert(location);
    return location;
  }

  // Together, as each waits for the disk or the network. Nothing points at them yet, so their order does not matter.
  void PutStaged() {
    const Environment& environment = table_.environment();
    const std::vector<std::pair<std::string, BufferPtr>> files(staged_.begin(), staged_.end());
    environment.PoolFor(snapshot_.manifest_list).ForEach(files.size(), [&](size_t i) {
      environment.store.Put(files[i].first, std::string_view(*files[i].second));
    });
    table_.RememberWritten(std::move(staged_));
  }

  const Table& table_;
  Change& change_;
  const TableMetadata& metadata_;
  Snapshot snapshot_;
  Summary summary_;
  std::map<ManifestKind, std::vector<ManifestEntry>> to_write_;
  std::map<std::string, BufferPtr> staged_;
};

}  // namespace

int64_t MergeableManifests(const Table& table) {
  int64_t mergeable = 0;
  for (const auto& [kind, count] : CountSmall(table.EntriesOf(table.Manifests(table.current_snapshot()))))
    mergeable += count > 1 ? count : 0;
  return mergeable;
}

Snapshot WriteSnapshot(const Table& table, Change& change) { return SnapshotWriter(table, change).Write(); }

}  // namespace meltrun::table
