#include "optimize/erase/orphans.h"

#include "base/flags.h"
#include "storage/stores.h"
#include "table/gc/reachable.h"
#include "table/write/erased_rows.h"

namespace meltrun::optimize {
namespace {

// The local store writes a file under such a name, and renames it when it is complete.
bool IsDraft(const storage::ObjectInfo& file) { return file.location.ends_with(".tmp"); }

bool IsManifestList(const storage::ObjectInfo& file) {
  return std::string_view(file.location).substr(file.location.rfind('/')).starts_with("/snap-");
}

class OrphanSearch {
 public:
  OrphanSearch(const table::Table& table, const RowCondition& condition, std::set<std::string> present)
      : table_(table), condition_(condition), present_(std::move(present)) {}

  // Data files must come before manifests, and those before their lists and before drafts.
  void Check(const storage::ObjectInfo& file) try {
    const Format format = FormatOf(file);
    const bool is_metadata = format == Format::kManifest || format == Format::kManifestList;
    if (is_metadata ? !ListsWhatIsGone(file.location, format == Format::kManifestList) : !HasErasedRow(file, format))
      return;
    found.files.push_back(file.location);
    present_.erase(file.location);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kOutage || error.kind() == ErrorKind::kDenied) throw;
    if (error.kind() != ErrorKind::kNotFound) found.unreadable.push_back(file.location);
  }

  ErasedOrphans found;

 private:
  enum class Format { kParquet, kAvro, kManifest, kManifestList };

  // A draft has a random name, so its first bytes tell. A manifest's schema is named among them.
  Format FormatOf(const storage::ObjectInfo& file) const {
    constexpr int64_t kHeadBytes = 256;
    const std::string head =
        IsDraft(file)
            ? table_.environment().store.ReadRange(file.location, 0, std::min(kHeadBytes, file.size_bytes))->ToString()
            : "";
    if (!file.location.ends_with(".avro") && !head.starts_with("Obj\1")) return Format::kParquet;
    if (!file.location.starts_with(metadata_folder_)) return Format::kAvro;
    const bool is_list = IsDraft(file) ? !head.contains("manifest_entry") : IsManifestList(file);
    return is_list ? Format::kManifestList : Format::kManifest;
  }

  bool HasErasedRow(const storage::ObjectInfo& file, Format format) const {
    const iceberg::TableMetadata& metadata = table_.metadata();
    const std::vector<table::FileTask> tasks = {{std::make_shared<const iceberg::DataFile>(iceberg::DataFile{
        .path = file.location,
        .format = format == Format::kAvro ? "AVRO" : "PARQUET",
        .partition = {metadata.default_spec_id, std::vector<iceberg::Literal>(metadata.spec().fields.size())},
        .size_bytes = file.size_bytes})}};
    bool has_row = false;
    ForMatchingRows(table_, tasks, {}, table::ErasedRows::IdentifyingColumns(metadata),
                    [&](const auto&, const BatchPtr& rows, auto&&...) {
                      has_row |= CountFlagged(erased_.KeptAmong(*rows)) < rows->num_rows();
                    });
    ForMatchingRows(table_, tasks, condition_, iceberg::Type::Struct({}), [&](auto&&...) { has_row = true; });
    return has_row;
  }

  bool ListsWhatIsGone(const std::string& location, bool is_list) const {
    const auto is_gone = [&](const std::string& path) { return !present_.contains(storage::CanonicalLocation(path)); };
    const table::Table reader(table_.environment(), table_.name(), table_.version());
    const iceberg::Snapshot snapshot{.manifest_list = location};
    if (is_list) return std::ranges::any_of(reader.Manifests(&snapshot), is_gone, &iceberg::Manifest::path);
    return std::ranges::any_of(*reader.EntriesOf({{.path = location}})[0], is_gone,
                               [](const auto& entry) { return entry.file->path; });
  }

  const table::Table& table_;
  const RowCondition& condition_;
  const std::string metadata_folder_ = storage::CanonicalLocation(table_.metadata().MetadataFolder());
  const table::ErasedRows erased_{table_.environment(), table_.metadata()};
  std::set<std::string> present_;
};

}  // namespace

// The listing comes before the table is loaded, so whatever was committed by then counts as reachable.
ErasedOrphans FindErasedOrphans(table::Table& table, const RowCondition& condition) {
  std::vector<storage::ObjectInfo> listed;
  for (const std::string& folder : {table.metadata().DataFolder(), table.metadata().MetadataFolder()}) {
    // A folder elsewhere may have the files of other tables.
    if (folder.starts_with(table.metadata().location + "/"))
      listed.append_range(table.environment().store.List(storage::CanonicalLocation(folder)));
  }
  table.Refresh();
  table::Reachability reachability;
  reachability.Update(table, table.metadata());
  OrphanSearch search(table, condition,
                      {std::from_range, listed | std::views::transform(&storage::ObjectInfo::location)});
  std::ranges::stable_partition(
      listed, [](const storage::ObjectInfo& file) { return !IsManifestList(file) && !IsDraft(file); });
  for (const storage::ObjectInfo& file : listed) {
    const bool may_hold_rows = std::ranges::any_of(std::array{".parquet", ".avro", ".tmp"},
                                                   [&](const char* suffix) { return file.location.ends_with(suffix); });
    if (may_hold_rows && !reachability.Reaches(file.location)) search.Check(file);
  }
  return std::move(search.found);
}

}  // namespace meltrun::optimize
