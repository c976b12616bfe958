#include "optimize/clean/cleaner.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "catalog/metadata_files.h"
#include "optimize/clean/maintenance_commits.h"
#include "optimize/clean/retention.h"
#include "storage/stores.h"
#include "table/claims.h"
#include "table/commit/commit.h"
#include "table/commit/positions.h"
#include "table/index/builder.h"
#include "table/index/definition.h"

namespace meltrun::optimize {
namespace {

using namespace iceberg;

// As in Iceberg, names that start with _ or . are other tools' business, unless they are partitions. The local store's
// drafts are not.
bool IsHidden(std::string_view relative) {
  return std::ranges::any_of(std::vector<std::string_view>(absl::StrSplit(relative, '/')), [](std::string_view name) {
    const bool is_draft = name.ends_with(".tmp") && ParseUuid(name.substr(1, name.size() - 5));
    return (name.starts_with('_') || name.starts_with('.')) && !name.contains('=') && !is_draft;
  });
}

}  // namespace

class Cleaner::Run {
 public:
  Run(Cleaner& cleaner, table::Table& table, const CleaningPolicy& policy, Options options)
      : reachability_(cleaner.reachability_),
        folders_(*cleaner.folders_),
        table_(table),
        policy_(policy),
        options_(std::move(options)) {}

  // Expiry comes after whatever adds snapshots or refs, so that a second run finds nothing to do.
  CleaningReport Clean() && {
    table::RequireWritable(table_.metadata());
    if (policy_.tagging) Tag(*policy_.tagging);
    try {
      if (policy_.data_expiry) ExpireOldData(*policy_.data_expiry);
    } catch (const Error&) {
      CleanMetadataAndFiles();  // A column that was dropped must not let the snapshots pile up.
      throw;
    }
    CleanMetadataAndFiles();
    return std::move(report_);
  }

 private:
  void ExpireOldData(const DataExpiry& expiry) {
    const ExpiredData expired = ExpireData(table_, expiry, options_.dry_run);
    if (expired.notice) report_.notices.push_back(*expired.notice);
    for (const FilePtr& file : expired.files) {
      report_.data_files_expired.push_back(file->path);
      report_.rows_expired += file->record_count;
    }
  }

  void CleanMetadataAndFiles() {
    if (!options_.dry_run) UpgradePositions(table_);
    if (policy_.drops_dangling_deletes) report_.dangling_deletes = DropDanglingDeletes(table_, options_.dry_run);
    report_.manifests_merged = MergeManifests(table_, options_.dry_run);
    if (const auto reason = WhyFilesAreShared(table_)) return LeaveFiles(*reason);
    if (options_.expires) ExpireSnapshots();
    if (options_.expires && policy_.deletes_old_metadata) DeleteOldMetadata();
    Delete(UnusedSidecars(table_, /*reads_whole=*/false), report_.files_deleted);
    if (options_.deletes_orphans) DeleteOrphans();
  }

  int64_t NowMs() const { return table_.environment().clock.NowMs(); }

  void Tag(const Tagging& tagging) {
    table::Commit(table_, [&]() -> std::optional<table::Change> {
      const auto tag = PlanTag(table_.metadata(), tagging, NowMs());
      report_.tags_created = tag ? std::vector{tag->first} : std::vector<std::string>();
      if (tag && options_.dry_run) foreseen_tags_.insert(*tag);
      if (!tag || options_.dry_run) return std::nullopt;
      table::Change change{.metadata = table_.metadata()};
      change.metadata.refs.insert(*tag);
      return change;
    });
  }

  Expiry DueToExpire() const {
    if (options_.must_expire) return PlanForcedExpiry(table_.metadata(), options_.must_expire);
    TableMetadata table = table_.metadata();
    table.refs.insert_range(foreseen_tags_);
    return PlanExpiry(table, policy_.retention, NowMs(), table::Claim::Held(table_, table::Claim::Kind::kSnapshot));
  }

  bool IsExpiryOverdue() const {
    Retention longer = policy_.retention;
    longer.age_max += longer.age_max / 10;
    if (longer.count_max) *longer.count_max += std::min<int64_t>(*longer.count_max / 10, 1000);
    return !PlanExpiry(table_.metadata(), longer, NowMs(), {}).empty();
  }

  // The slow reading comes first, so that the commit is quick and a failure leaves everything as it was.
  void ExpireSnapshots() {
    if (options_.is_patient && !IsExpiryOverdue()) return;
    Expiry expiry = DueToExpire();
    if (expiry.empty() || !HasFolderToItself()) return;
    TableMetadata after = table_.metadata();
    expiry.ApplyTo(after);
    reachability_.Update(table_, after);
    std::vector<const Snapshot*> expiring = table_.metadata().SnapshotsInOrder();
    std::erase_if(expiring, [&](const Snapshot* snapshot) { return after.snapshots.contains(snapshot->id); });
    std::set<std::string> files = FilesOfSnapshots(table_, expiring, reachability_);

    if (!options_.dry_run) {
      const std::set<int64_t> read = expiry.snapshots;
      table::Commit(table_, [&]() -> std::optional<table::Change> {
        expiry = DueToExpire();
        std::erase_if(expiry.snapshots, [&](int64_t id) { return !read.contains(id); });
        if (expiry.empty()) return std::nullopt;
        table::Change change{.metadata = table_.metadata()};
        expiry.ApplyTo(change.metadata);
        KeepPositions(table_, change.metadata);
        KeepLastWriteTime(table_.metadata(), change.metadata);
        return change;
      });
      reachability_.Update(table_, table_.metadata());
      std::erase_if(files, [&](const std::string& file) { return reachability_.Reaches(file); });
    }
    report_.snapshots_expired.assign_range(expiry.snapshots);
    report_.refs_expired.assign_range(expiry.refs);
    Delete({files.begin(), files.end()}, report_.files_deleted);
  }

  // Those that have fallen off the metadata log, where commits do not delete them.
  void DeleteOldMetadata() {
    const TableMetadata& table = table_.metadata();
    if (table.metadata_log.empty() || table.properties.contains("write.metadata.path")) return;
    const int64_t oldest_logged = catalog::VersionNumber(table.metadata_log[0].location);
    if (oldest_logged <= 0 || table.properties.contains("write.metadata.delete-after-commit.enabled")) return;
    const std::set<std::string> logged = FilesOfMetadata(table_, table);
    const auto name_of = [](std::string_view location) { return location.substr(location.rfind('/') + 1); };
    std::vector<std::string> files;
    for (const auto& [location, modified_ms, size_bytes] : table_.environment().store.List(table.MetadataFolder())) {
      const int64_t number = catalog::VersionNumber(location);
      if (catalog::IsMetadataFile(location) && number >= 0 && number < oldest_logged &&
          Millis(NowMs() - modified_ms) >= policy_.retention.age_max &&
          !std::ranges::contains(logged, name_of(location), name_of)) {
        files.push_back(location);
      }
    }
    if (!files.empty() && HasFolderToItself() && AreAllOwn(files)) Delete(std::move(files), report_.files_deleted);
  }

  // The listing comes before the table is loaded, so whatever was committed by then counts as reachable.
  void DeleteOrphans() {
    if (!HasFolderToItself()) return;
    const int64_t before_ms = NowMs() - policy_.orphan_age.count();
    const std::string folder = storage::CanonicalLocation(table_.metadata().location);
    const std::vector<storage::ObjectInfo> listed = table_.environment().store.List(folder);
    table_.Refresh();
    reachability_.Update(table_, table_.metadata());

    std::vector<std::string> foreign = Neighbours().folders;
    // A table of another catalog may lie within this one's folder.
    for (const auto& [location, modified_ms, size_bytes] : listed) {
      const size_t end = location.rfind("/metadata/");
      if (catalog::IsMetadataFile(location) && end != std::string::npos && end > folder.size())
        foreign.push_back(location.substr(0, end + 1));
    }
    const std::string positions = storage::CanonicalLocation(table::PositionsFolder(table_.metadata()));
    const std::string indexes = storage::CanonicalLocation(table::IndexesFolder(table_.metadata()));
    std::vector<std::string> orphans;
    std::vector<std::string> versions;
    for (const auto& [location, modified_ms, size_bytes] : listed) {
      const auto holds_it = [&](const std::string& other) { return location.starts_with(other); };
      if (std::ranges::any_of(foreign, holds_it) || reachability_.Reaches(location)) continue;
      if (catalog::IsMetadataFile(location)) versions.push_back(location);
      if (modified_ms > before_ms) continue;
      const bool is_sidecars_draft = holds_it(indexes) && location.ends_with(".tmp");
      if (holds_it(positions) || is_sidecars_draft || !IsHidden(std::string_view(location).substr(folder.size() + 1)))
        orphans.push_back(location);
    }
    if (orphans.empty() || AreAllOwn(versions)) Delete(std::move(orphans), report_.orphans_deleted);
  }

  // A view, or a table of another catalog, may have the same folder, and only its metadata files tell.
  bool AreAllOwn(const std::vector<std::string>& metadata_files) {
    const auto is_foreign = [&](const std::string& location) {
      BufferPtr bytes;
      try {
        bytes = table_.environment().store.Read(location);
        const Json json = ParseMetadataJson(std::string_view(*bytes));
        if (json.contains("view-uuid")) return true;
        const std::string uuid = MetadataFromJson(json).uuid;
        return !uuid.empty() && uuid != table_.metadata().uuid;
      } catch (const Error& error) {
        if (!bytes && error.kind() != ErrorKind::kNotFound) throw;
        return bytes != nullptr;  // Metadata of a later format, perhaps.
      } catch (const Json::exception&) {
        return false;
      }
    };
    const auto foreign = std::ranges::find_if(metadata_files, is_foreign);
    if (foreign == metadata_files.end()) return true;
    report_.notices.push_back(
        fmt::format("{} is of another table or a view, so files that this one does not name are kept", *foreign));
    return false;
  }

  const table::Neighbours& Neighbours() {
    if (neighbours_) return *neighbours_;
    const table::Neighbours& found = neighbours_.emplace(folders_.NeighboursOf(table_));
    report_.notices.append_range(found.unchecked);
    if (found.sharer) LeaveFiles(found.sharer->ToString() + " lies in the same folder, and may use the same files");
    return found;
  }
  bool HasFolderToItself() { return !Neighbours().sharer; }
  void LeaveFiles(const std::string& reason) {
    report_.notices.push_back(reason + "; no snapshot expires, and no file is deleted");
  }

  void Delete(std::vector<std::string> files, std::vector<std::string>& deleted) const {
    if (!options_.dry_run) table_.environment().store.DeleteAll(files);
    deleted.append_range(files | std::views::as_rvalue);
  }

  table::Reachability& reachability_;
  table::TableFolders& folders_;
  table::Table& table_;
  const CleaningPolicy& policy_;
  const Options options_;
  std::optional<table::Neighbours> neighbours_;
  std::map<std::string, SnapshotRef> foreseen_tags_;  // Of a dry run.
  CleaningReport report_;
};

CleaningReport Cleaner::Clean(table::Table& table, const CleaningPolicy& policy, Options options) {
  return Run(*this, table, policy, std::move(options)).Clean();
}

std::string CleaningReport::Describe(bool dry_run) const {
  std::vector<std::string> parts;
  const auto note = [&](const char* verb, const char* past, int64_t count, std::string_view noun,
                        const std::string& more = "") {
    if (count > 0) parts.push_back(fmt::format("{} {}{}", dry_run ? verb : past, Counted(count, noun), more));
  };
  const auto named = [](const std::vector<std::string>& names) { return fmt::format(" ({})", fmt::join(names, ", ")); };
  note("create", "created", std::ssize(tags_created), "tag", named(tags_created));
  note("expire", "expired", std::ssize(data_files_expired), "data file", " with " + Counted(rows_expired, "row"));
  note("drop", "dropped", dangling_deletes, "dangling delete file");
  note("merge", "merged", manifests_merged, "manifest");
  note("expire", "expired", std::ssize(refs_expired), "ref", named(refs_expired));
  note("expire", "expired", std::ssize(snapshots_expired), "snapshot");
  note("delete", "deleted", std::ssize(files_deleted), "file");
  note("delete", "deleted", std::ssize(orphans_deleted), "orphan");
  return parts.empty() ? "" : fmt::format("{}{}", dry_run ? "would " : "", fmt::join(parts, ", "));
}

}  // namespace meltrun::optimize
