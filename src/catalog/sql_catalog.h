#pragma once

#include <mutex>

#include "catalog/catalog.h"
#include "catalog/metadata_files.h"
#include "catalog/sql_database.h"

namespace meltrun::catalog {

// A catalog in a SQL database, in the two tables that Java's JdbcCatalog and PyIceberg's SqlCatalog also use. Those
// tables are created by the first write, never by a read.
class SqlCatalog final : public Catalog {
 public:
  // What a name stands for.
  enum class Kind { kTable, kView };

  SqlCatalog(std::unique_ptr<SqlDatabase> database, std::string name, std::string warehouse,
             storage::ObjectStore& store)
      : database_(std::move(database)), name_(std::move(name)), warehouse_(std::move(warehouse)), store_(store) {}

  // The result includes the namespaces that exist only as the parent of another.
  std::set<std::string> Namespaces() override;
  std::vector<TableName> ListTables(const std::optional<std::string>& space) override {
    return List(Kind::kTable, space);
  }
  std::optional<TableVersion> Load(const TableName& name, const std::optional<TableVersion>& known) override;
  Loader Pin(bool lasts) override;
  std::string NewTableLocation(const TableName& name) override;
  CommitResult Commit(std::vector<TableUpdate> updates) override;
  bool Register(const TableName& name, const std::string& metadata_location) override {
    return Register(Kind::kTable, name, metadata_location);
  }
  bool Rename(const TableName& from, const TableName& to) override { return Rename(Kind::kTable, from, to); }
  bool Drop(const TableName& name) override { return DeleteRow(Kind::kTable, name); }

  std::vector<TableName> ListViews(const std::optional<std::string>& space) override {
    return List(Kind::kView, space);
  }
  std::optional<StoredView> LoadView(const TableName& name) override;
  // The first view adds the column iceberg_type to a catalog that lacks it.
  std::optional<StoredView> CommitView(const TableName& name, const std::optional<StoredView>& base,
                                       iceberg::ViewMetadata next) override;
  // DropView also deletes the view's metadata files, if they are in the folder that NewViewLocation gives.
  bool DropView(const TableName& name) override;
  std::string NewViewLocation(const TableName& name, const std::string& uuid);

  // The next three functions are ListTables, Register and Rename for a table or a view, as `kind` says.
  std::vector<TableName> List(Kind kind, const std::optional<std::string>& space);
  bool Register(Kind kind, const TableName& name, const std::string& metadata_location);
  bool Rename(Kind kind, const TableName& from, const TableName& to);

  Properties PropertiesOf(const std::string& space);
  // Changes a namespace's properties, and creates it if need be. Returns false if it `must_be_new` but exists.
  bool SetProperties(const std::string& space, const Properties& updates, const std::vector<std::string>& removals,
                     bool must_be_new);
  // Returns false, and drops nothing, if the namespace has a table or a view.
  bool DropNamespace(const std::string& space);
  // Points an existing name at another metadata file. Returns false if the table is no longer at `base`.
  bool Repoint(const TableName& name, const TableVersion& base, const std::string& metadata_location);

 private:
  // The caller must hold the mutex. `parameters` start at $2, as $1 is the catalog's name.
  SqlDatabase::Result Execute(std::string_view statement, SqlDatabase::Values parameters);
  // Runs `work` in a transaction. If `work` returns false, rolls back and reports a conflict.
  CommitResult Transact(const std::function<bool()>& work);
  // Like Transact, but returns whether it committed, and throws if the outcome is unknown.
  bool TransactOrThrow(const std::function<bool()>& work);
  // Stores the row that says that a namespace exists. Returns false if the row was there already.
  bool MarkNamespace(const std::string& space);
  // The condition, starting with AND, that a row is of `kind`. The caller must hold the mutex, and have found the
  // layout.
  std::string_view OfKind(Kind kind) const;
  // Selects from the rows of one kind, or without `kind` from all.
  std::vector<SqlDatabase::Values> Select(std::optional<Kind> kind, const std::string& columns,
                                          const std::string& condition, SqlDatabase::Values parameters);
  // Calls `read` with the location of the name's metadata file, if it has one, and again if a later commit has deleted
  // that file.
  void ReadCurrent(Kind kind, const TableName& name, const std::function<void(const std::string&)>& read);
  bool DeleteRow(Kind kind, const TableName& name);
  std::string UsualFolder(const TableName& name) const;
  // Whether the current metadata file of a table or a view other than `name` is in `folder`.
  bool IsUsedByOther(const TableName& name, const std::string& folder);
  void DeleteViewFiles(const TableName& name, const StoredView& view);
  TableVersion VersionAt(const std::string& location, const std::optional<TableVersion>& known);
  // Returns whether the catalog's SQL tables exist, and fills in layout_ if they do.
  bool FindLayout();
  void CreateLayout();
  bool has_type_column() const;
  // Updates the name's row if it is at `base_location`, or inserts it if that is empty. Returns false for a conflict.
  bool SetMetadataLocation(Kind kind, const TableName& name, const std::string& base_location,
                           const std::string& metadata_location);

  std::mutex mutex_;
  std::unique_ptr<SqlDatabase> database_;
  std::vector<std::string> layout_;  // The columns of iceberg_tables, once it is known to exist.
  std::string name_;
  std::string warehouse_;
  storage::ObjectStore& store_;
  // What the last lasting Pin has read, so that the next reads only the files that are new.
  std::mutex copies_mutex_;
  std::map<TableName, MetadataCopyPtr> last_copies_;
};

}  // namespace meltrun::catalog
