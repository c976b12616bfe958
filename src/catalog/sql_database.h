#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/properties.h"
#include "net/postgres.h"

namespace meltrun::catalog {

// A connection to the database that holds a SqlCatalog. Only one thread at a time may use it.
class SqlDatabase {
 public:
  using Values = net::PostgresConnection::Values;
  using Result = net::PostgresConnection::Result;

  virtual ~SqlDatabase() = default;

  // Parameters are written $1, $2 and so on.
  virtual Result Execute(const std::string& statement, const Values& parameters) = 0;
  // One row with the name of each column of `table`, or no rows if there is no such table. Asking creates nothing, not
  // even the database.
  virtual std::vector<Values> ColumnsOf(const std::string& table) = 0;
  // Begins a transaction that will write. The caller ends it by executing COMMIT or ROLLBACK.
  virtual void BeginWriting() = 0;
};

// Neither of these connects until the database is used.
std::unique_ptr<SqlDatabase> OpenSqlite(const std::filesystem::path& path);
// `url` is in libpq's form. `properties` may hold `jdbc.user` and `jdbc.password`.
std::unique_ptr<SqlDatabase> OpenPostgres(std::string url, const Properties& properties);

}  // namespace meltrun::catalog
