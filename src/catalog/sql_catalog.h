#pragma once

#include <mutex>
#include <set>

#include "catalog/catalog.h"
#include "catalog/sql_database.h"

namespace meltrun::catalog {

// The two-table layout that Java's JdbcCatalog and PyIceberg's SqlCatalog share. Reading creates nothing.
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
  bool Drop(const TableName& name) override;

  // With every namespace that holds another.
  std::set<std::string> Namespaces();
  Properties PropertiesOf(const std::string& space);
  // Creates the namespace if need be. False if it `must_be_new` and is not.
  bool SetProperties(const std::string& space, const Properties& updates, const std::vector<std::string>& removals,
                     bool must_be_new);
  // False if it has a table or a view.
  bool DropNamespace(const std::string& space);
  // As Register, for a name that is at `base`.
  bool Repoint(const TableName& name, const TableVersion& base, const std::string& metadata_location);
  // False if `from` is absent or `to` is taken.
  bool Rename(const TableName& from, const TableName& to);

 private:
  // While the mutex is held. `parameters` start at $2, as $1 is the catalog's name.
  SqlDatabase::Result Execute(std::string_view statement, SqlDatabase::Values parameters);
  // Rolls back, as a conflict, if `work` returns false.
  CommitResult Transact(const std::function<bool()>& work);
  // Throws if the outcome is unknown.
  bool TransactSurely(const std::function<bool()>& work);
  bool MarkNamespace(const std::string& space);
  std::vector<SqlDatabase::Values> SelectTables(const std::string& columns, const std::string& condition,
                                                SqlDatabase::Values parameters);
  TableVersion VersionAt(const std::string& location, const std::optional<TableVersion>& known);
  bool FindLayout();
  void CreateLayout();
  bool Point(const TableUpdate& update, const std::string& metadata_location);

  std::mutex mutex_;
  std::unique_ptr<SqlDatabase> database_;
  std::vector<std::string> layout_;  // The columns of iceberg_tables, once it is known to exist.
  std::string name_;
  std::string warehouse_;
  storage::ObjectStore& store_;
};

}  // namespace meltrun::catalog
