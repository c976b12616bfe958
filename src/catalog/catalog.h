#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "iceberg/metadata.h"
#include "storage/object_store.h"

namespace meltrun::catalog {

struct TableName {
  std::string space;  // The namespace, its levels joined by dots.
  std::string table;

  // "shop.orders". Throws a usage error.
  static TableName Parse(std::string_view text);
  std::string ToString() const { return space + "." + table; }
  auto operator<=>(const TableName&) const = default;
};

// Where meltrun records what its work costs.
inline TableName LedgerName() { return {"meltrun", "ledger"}; }

// A table as one metadata file describes it.
struct TableVersion {
  std::string metadata_location;
  iceberg::MetadataPtr metadata;
};

struct TableUpdate {
  TableName name;
  std::optional<TableVersion> base;  // Empty to create the table.
  iceberg::TableMetadata next;
};

enum class Outcome {
  kCommitted,
  kConflict,  // Nothing changed, because some table was no longer at its base.
  kUnknown,   // It may have landed, or may yet: its files must be neither deleted nor reused.
};

struct CommitResult {
  Outcome outcome = Outcome::kUnknown;
  std::vector<TableVersion> versions;  // One for each update, if committed.
  std::string reason;                  // Why the outcome is unknown.
};

// Safe for concurrent use.
class Catalog {
 public:
  using Loader = std::function<std::optional<TableVersion>(const TableName&, const std::optional<TableVersion>& known)>;

  virtual ~Catalog() = default;

  // Sorted. Of one namespace, without those within it, or else of all.
  virtual std::vector<TableName> ListTables(const std::optional<std::string>& space) = 0;
  // The users' own, which the ledger is not.
  std::vector<TableName> AllTables();
  // As AllTables, but it leaves out a namespace that this user may not list, and tells `on_denied` why.
  virtual std::vector<TableName> VisibleTables(const std::function<void(const Error&)>& /*on_denied*/) {
    return AllTables();
  }
  // Empty if there is no such table. If `known` is still current it comes back, and no file is read.
  virtual std::optional<TableVersion> Load(const TableName& name, const std::optional<TableVersion>& known) = 0;
  // Loads tables as they all are at this moment, if the catalog can tell. Otherwise, as each is when it is loaded.
  // A loader that `lasts` also works after later commits have deleted the metadata files of this moment.
  virtual Loader Pin(bool /*lasts*/) { return std::bind_front(&Catalog::Load, this); }
  // Empty if the catalog chooses it. The table must then be created by a commit that adds no file.
  virtual std::string NewTableLocation(const TableName& name) = 0;
  // Whether Commit takes several updates. It may learn that it cannot from an attempt, which then is a conflict.
  virtual bool CanCommitTogether() { return true; }
  // All of the updates or none. Namespaces are created as needed. If it throws, nothing has changed.
  virtual CommitResult Commit(std::vector<TableUpdate> updates) = 0;
  // Names a table whose files exist already. False if the name is taken.
  virtual bool Register(const TableName& name, const std::string& metadata_location) = 0;
  // Forgets the name and leaves the files. False if there is no such table.
  virtual bool Drop(const TableName& name) = 0;
};

}  // namespace meltrun::catalog
