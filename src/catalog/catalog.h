#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "iceberg/metadata.h"
#include "iceberg/view_metadata.h"
#include "storage/object_store.h"

namespace meltrun::catalog {

// The name of a table or a view in a catalog. No table has the name of a view.
struct TableName {
  std::string space;  // The namespace, its levels joined by dots.
  std::string table;

  // Parses a name like "shop.orders". Throws a usage error if it is malformed.
  static TableName Parse(std::string_view text);
  std::string ToString() const { return space + "." + table; }
  auto operator<=>(const TableName&) const = default;
};

// The name of the ledger, the table in which meltrun records what its work costs.
inline TableName LedgerName() { return {"meltrun", "ledger"}; }
// The name of the table in which pipelines keep what concerns no one table of theirs.
inline TableName PipelinesTableName() { return {"meltrun", "pipelines"}; }
// Whether the table is one of those two, which listings leave out.
inline bool IsInternal(const TableName& name) { return name == LedgerName() || name == PipelinesTableName(); }

// A table as one metadata file describes it.
struct TableVersion {
  std::string metadata_location;
  iceberg::MetadataPtr metadata;
};

// A request to replace a table's metadata with `next`, provided that the table is still at `base`.
struct TableUpdate {
  TableName name;
  std::optional<TableVersion> base;  // Empty to create the table.
  iceberg::TableMetadata next;
};

// A view as one metadata file describes it.
struct StoredView {
  std::string metadata_location;
  iceberg::ViewMetadata metadata;
};

// How an attempt to commit has ended.
enum class Outcome {
  kCommitted,
  kConflict,  // Nothing changed, because some table was no longer at its base.
  kUnknown,   // The commit may have landed, or may yet: its files must be neither deleted nor reused.
};

struct CommitResult {
  Outcome outcome = Outcome::kUnknown;
  std::vector<TableVersion> versions;  // One for each update, if committed.
  std::string reason;                  // Why the outcome is unknown.
};

// An Iceberg catalog: it maps the name of each table and view to its current metadata file, and swaps that file
// atomically. Safe for concurrent use.
class Catalog {
 public:
  // A function that loads a table, with the contract of Load.
  using Loader = std::function<std::optional<TableVersion>(const TableName&, const std::optional<TableVersion>& known)>;

  virtual ~Catalog() = default;

  // All namespaces, with their levels joined by dots. It includes those that are empty, if the catalog keeps such.
  virtual std::set<std::string> Namespaces();

  // The sorted tables of the namespace `space`, without those of nested namespaces. Without `space`, all tables.
  virtual std::vector<TableName> ListTables(const std::optional<std::string>& space) = 0;
  // All tables but meltrun's internal ones.
  std::vector<TableName> AllTables();
  // Like AllTables, but it skips each namespace that this user may not list, and passes the error to `on_denied`.
  virtual std::vector<TableName> VisibleTables(const std::function<void(const Error&)>& /*on_denied*/) {
    return AllTables();
  }
  // The table's current version, or nothing if there is no such table. If `known` is still current, it is returned and
  // no file is read.
  virtual std::optional<TableVersion> Load(const TableName& name, const std::optional<TableVersion>& known) = 0;
  // Returns a loader of the tables as they all are at this moment, if the catalog can tell. Otherwise the loader gives
  // each as it is when loaded. With `lasts`, it still works after later commits have deleted the metadata files.
  virtual Loader Pin(bool /*lasts*/) { return std::bind_front(&Catalog::Load, this); }
  // The folder for a new table. Empty if the catalog chooses it; the table must then be created by a commit that adds
  // no file.
  virtual std::string NewTableLocation(const TableName& name) = 0;
  // Whether Commit takes several updates at once. A catalog may learn that it cannot only by trying, and that attempt
  // then ends as a conflict.
  virtual bool CanCommitTogether() { return true; }
  // Applies all of the updates or none, and creates namespaces as needed. If it throws, nothing has changed.
  virtual CommitResult Commit(std::vector<TableUpdate> updates) = 0;
  // Gives a name to a table whose files exist already. Returns false if the name is taken.
  virtual bool Register(const TableName& name, const std::string& metadata_location) = 0;
  // Gives a table another name, and creates the namespace if need be. Returns false if `from` is absent or `to` is
  // taken.
  virtual bool Rename(const TableName& from, const TableName& to) = 0;
  // Removes the name and leaves the table's files. Returns false if there is no such table.
  virtual bool Drop(const TableName& name) = 0;

  // The functions below are those of a catalog without views, unless they are overridden.

  // The sorted views of the namespace `space`, without those of nested namespaces. Without `space`, all views.
  virtual std::vector<TableName> ListViews(const std::optional<std::string>& /*space*/) { return {}; }
  // The view as it is now, or nothing if there is no such view.
  virtual std::optional<StoredView> LoadView(const TableName& /*name*/) { return std::nullopt; }
  // Replaces the view `base` with `next`, or without a base creates it and its namespace. The catalog chooses the
  // location if `next` has none. Returns nothing, and changes nothing, if the name is taken or another change to the
  // view has come first. Throws ErrorKind::kUncertain if the change may have landed.
  virtual std::optional<StoredView> CommitView(const TableName& name, const std::optional<StoredView>& base,
                                               iceberg::ViewMetadata next);
  // Returns false if there is no such view.
  virtual bool DropView(const TableName& /*name*/) { return false; }
  bool HasView(const TableName& name);

 protected:
  // The error for an attempt to create the view `name` in a catalog without views.
  static Error NoViews(const TableName& name);
};

}  // namespace meltrun::catalog
