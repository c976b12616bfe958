#include "table/gc/ownership.h"

#include <fmt/format.h>

#include "storage/stores.h"

namespace meltrun::table {
namespace {

std::string FolderAt(const std::string& location) { return storage::CanonicalLocation(location) + "/"; }

std::vector<std::string> FoldersOf(const iceberg::TableMetadata& table) {
  return {FolderAt(table.location), FolderAt(table.DataFolder()), FolderAt(table.MetadataFolder())};
}

}  // namespace

std::optional<std::string> WhyFilesAreShared(const Table& table) {
  const iceberg::TableMetadata& metadata = table.metadata();
  if (!metadata.BooleanProperty("gc.enabled", true))
    return "the table has gc.enabled=false, so its files may be another's too";
  if (!storage::CanonicalLocation(table.metadata_location()).starts_with(FolderAt(metadata.MetadataFolder())))
    return fmt::format("this is a copy of the table at {}, and names that one's files", metadata.location);
  return std::nullopt;
}

void TableFolders::Update(const Environment& environment) {
  const int64_t now_ms = environment.clock.NowMs();
  if (now_ms < list_due_ms_) return;
  unlisted_.clear();
  const std::vector<catalog::TableName> names = environment.catalog.VisibleTables([&](const Error& error) {
    unlisted_.push_back(fmt::format("could not check whether other tables share the folder: {}", error.what()));
  });
  // A quick listing is repeated sooner, so that listing takes about a hundredth of the time.
  const int64_t next_due_ms = now_ms + std::min<int64_t>(100 * (environment.clock.NowMs() - now_ms), 60'000);
  std::erase_if(known_, [&](const auto& entry) { return !std::ranges::binary_search(names, entry.first); });
  for (const catalog::TableName& name : names) known_.try_emplace(name);
  ForEachWaiting(names.size(), [&](size_t i) {
    Known& known = known_.at(names[i]);
    if (!known.failure && Millis(now_ms - known.loaded_ms) < std::chrono::days(1)) return;
    try {
      const auto version = environment.catalog.Load(names[i], std::nullopt);
      known = {version ? FoldersOf(*version->metadata) : std::vector<std::string>(), std::nullopt, now_ms};
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kOutage) throw;
      // A table that is broken, or that this user may not read, must not block work on all the others.
      known.failure =
          fmt::format("could not check whether {} shares the folder: {}", names[i].ToString(), error.what());
    }
  });
  list_due_ms_ = next_due_ms;
}

Neighbours TableFolders::NeighboursOf(const Table& table) {
  const std::scoped_lock lock(mutex_);
  Update(table.environment());
  const std::vector<std::string> own = FoldersOf(table.metadata());
  Neighbours neighbours{.unchecked = unlisted_};
  for (const auto& [name, known] : known_) {
    if (name == table.name()) continue;
    if (known.failure) neighbours.unchecked.push_back(*known.failure);
    for (const std::string& folder : known.folders) {
      if (!folder.starts_with(own[0])) continue;
      neighbours.folders.push_back(folder);
      if (std::ranges::contains(own, folder)) neighbours.sharer = name;
    }
  }
  return neighbours;
}

}  // namespace meltrun::table
