#include "table/ownership.h"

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
  const std::string place = storage::CanonicalLocation(table.metadata_location());
  if (!place.starts_with(FolderAt(metadata.MetadataFolder())) && !place.starts_with(FolderAt(metadata.location)))
    return fmt::format("this is a copy of the table at {}, and names that one's files", metadata.location);
  return std::nullopt;
}

Neighbours Neighbours::Of(const Table& table) {
  catalog::Catalog& catalog = table.environment().catalog;
  const std::vector<std::string> own = FoldersOf(table.metadata());
  Neighbours neighbours;
  for (const catalog::TableName& name : catalog.AllTables()) {
    try {
      const auto other = name == table.name() ? std::nullopt : catalog.Load(name, std::nullopt);
      if (!other) continue;
      for (const std::string& folder : FoldersOf(*other->metadata)) {
        if (!folder.starts_with(own[0])) continue;
        neighbours.folders.push_back(folder);
        if (std::ranges::contains(own, folder)) neighbours.sharer = name;
      }
    } catch (const Error& error) {
      // A table that is broken, or is not this user's to see, must not hold up work on all the others.
      neighbours.unchecked.push_back(
          fmt::format("could not check whether {} shares the folder: {}", name.ToString(), error.what()));
    }
  }
  return neighbours;
}

}  // namespace meltrun::table
