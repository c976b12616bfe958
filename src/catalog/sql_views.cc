// SqlCatalog's views. Each is a row beside those of the tables, which names a metadata file.
#include <fmt/format.h>

#include "catalog/metadata_files.h"
#include "catalog/sql_catalog.h"

namespace meltrun::catalog {

std::optional<StoredView> SqlCatalog::LoadView(const TableName& name) {
  std::optional<StoredView> view;
  ReadCurrent(Kind::kView, name, [&](const std::string& location) { view = ReadView(store_, location); });
  return view;
}

// No table can come to share a folder that has the view's UUID in its name, whatever is renamed or dropped.
std::string SqlCatalog::NewViewLocation(const TableName& name, const std::string& uuid) {
  return fmt::format("{}-{}", UsualFolder(name), uuid);
}

std::optional<StoredView> SqlCatalog::CommitView(const TableName& name, const std::optional<StoredView>& base,
                                                 iceberg::ViewMetadata next) {
  if (next.location.empty()) next.location = NewViewLocation(name, next.uuid);
  const std::string base_location = base ? base->metadata_location : "";
  const std::string location = NextMetadataLocation(next.MetadataFolder(), base_location);
  store_.Put(location, JsonText(ToJson(next)));
  if (TransactOrThrow([&] { return SetMetadataLocation(Kind::kView, name, base_location, location); }))
    return StoredView{location, std::move(next)};
  store_.Delete(location);
  return std::nullopt;
}

bool SqlCatalog::DropView(const TableName& name) {
  std::optional<StoredView> view;
  try {
    view = LoadView(name);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kOutage) throw;  // Otherwise the view is broken, and can still be dropped.
  }
  if (!DeleteRow(Kind::kView, name)) return false;
  try {
    if (view) DeleteViewFiles(name, *view);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the view is dropped, and a few small files remain.
  }
  return true;
}

// A folder that another engine chose may hold anything, and a view that is registered twice still needs its files.
void SqlCatalog::DeleteViewFiles(const TableName& name, const StoredView& view) {
  const std::string folder = NewViewLocation(name, view.metadata.uuid) + "/metadata";
  if (!view.metadata_location.starts_with(folder + "/") || IsUsedByOther(name, folder) ||
      !BooleanProperty(view.metadata.properties, "gc.enabled", true))
    return;
  for (const storage::ObjectInfo& file : store_.List(folder)) {
    if (IsMetadataFile(file.location)) store_.Delete(file.location);
  }
}

}  // namespace meltrun::catalog
