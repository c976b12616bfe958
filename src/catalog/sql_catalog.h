#pragma once

#include <mutex>
#include <set>

#include "catalog/catalog.h"
#include "catalog/sql_database.h"

namespace meltrun::catalog {

// A catalog in a SQL database, in the two tables that Java's JdbcCatalog and PyIceberg's SqlCatalog also use. Those
// tables are created by the first write, never by a read.
class SqlCatalog final : public Catalog {
 public:
  SqlCatalog(std::unique_ptr<SqlDatabase> database, std::string name, std::string warehouse,
             storage::ObjectStore& store)
      : database_(std::move(database)), name_(std::move(name)), warehouse_(std::move(warehouse)), store_(store) {}

  std::vector<TableName> ListTables(const std::optional<std::string>& space) override;
  std::optional<TableVersion> Load(const TableName& name, const std::optional<TableVersion>& known) override;
  Loader Pin(bool lasts) override;
  std::string NewTableLocation(const TableName& name) override;
  CommitResult Commit(std::vector<TableUpdate> updates) override;
  bool Register(const TableName& name, const std::string& metadata_location) override;
  bool Rename(const TableName& from, const TableName& to) override;
  bool Drop(const TableName& name) override;

  // All namespaces, including those that exist only as the parent of another.
  std::set<std::string> Namespaces();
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
  std::vector<SqlDatabase::Values> SelectTables(const std::string& columns, const std::string& condition,
                                                SqlDatabase::Values parameters);
  TableVersion VersionAt(const std::string& location, const std::optional<TableVersion>& known);
  // Returns whether the catalog's SQL tables exist, and fills in layout_ if they do.
  bool FindLayout();
  void CreateLayout();
  // Inserts the table's row, or updates it if it is at the update's base. Returns false for a conflict.
  bool SetMetadataLocation(const TableUpdate& update, const std::string& metadata_location);

  std::mutex mutex_;
  std::unique_ptr<SqlDatabase> database_;
  std::vector<std::string> layout_;  // The columns of iceberg_tables, once it is known to exist.
  std::string name_;
  std::string warehouse_;
  storage::ObjectStore& store_;
};

}  // namespace meltrun::catalog
