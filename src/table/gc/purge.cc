#include "table/gc/purge.h"

#include "table/gc/ownership.h"
#include "table/gc/reachable.h"

namespace meltrun::table {

std::optional<std::string> WhyNotPurged(const Table& table, const std::function<void(const std::string&)>& notify) {
  if (auto reason = WhyFilesAreShared(table)) return reason;
  const Neighbours neighbours = TableFolders().NeighboursOf(table);
  std::ranges::for_each(neighbours.unchecked, notify);
  if (!neighbours.sharer) return std::nullopt;
  return neighbours.sharer->ToString() + " lies in the same folder, and may use the same files";
}

std::set<std::string> AllFilesOf(const Table& table) {
  std::set<std::string> files = FilesOfSnapshots(table, table.metadata().SnapshotsInOrder());
  files.merge(FilesOfMetadata(table, table.metadata()));
  for (const storage::ObjectInfo& file : table.environment().store.List(table.metadata().location + "/_meltrun"))
    files.insert(file.location);
  return files;
}

}  // namespace meltrun::table
