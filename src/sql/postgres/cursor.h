#pragma once

#include "pgwire/backend.h"
#include "sql/database.h"

namespace meltrun::sql::postgres {

// Runs one statement of a PostgreSQL client on a connection of its own. A call that fails throws an SqlError.
class Cursor {
 public:
  // `database` and `reader` must outlive the cursor.
  Cursor(Database& database, table::TableReader& reader, pgwire::Query query);
  ~Cursor();

  // Finds the types of the statement's parameters and columns, and does not run it.
  pgwire::Reply Describe();
  // Runs the statement, and returns its columns and its first rows.
  pgwire::Reply Open();
  // Returns the next rows.
  pgwire::Reply Fetch();
  bool has_more_rows() const;

  // Makes the call that is running fail soon. Any thread may call it.
  void Interrupt();

 private:
  class Execution;
  std::unique_ptr<Execution> execution_;
};

}  // namespace meltrun::sql::postgres
