#pragma once

#include "sql/outlines.h"
#include "table/live/table_reader.h"

namespace duckdb {
class ClientContext;
class Connection;
class DuckDB;
}  // namespace duckdb

namespace meltrun::sql {

// An embedded DuckDB that has the environment's catalog attached, with the threads and the memory that its
// connections share.
class Database {
 public:
  // `mode` is what `SET live` and `SET sync` start from. A confined database runs only queries, and suits users who may
  // do no more than read the tables.
  Database(const table::Environment& environment, table::ReadMode mode, bool is_confined);
  Database(const Database&) = delete;
  ~Database();

  // A connection that gets its tables from `reader`, which must outlive it.
  std::unique_ptr<duckdb::Connection> Connect(table::TableReader& reader);
  // Gives the next queries this much memory besides what open results hold, and no more than the environment has.
  void LimitMemory(int64_t bytes);

  const table::Environment& environment() const { return environment_; }
  bool is_confined() const { return is_confined_; }
  OutlineCache& outlines() { return outlines_; }

 private:
  const table::Environment& environment_;
  const bool is_confined_;
  OutlineCache outlines_;
  std::unique_ptr<duckdb::DuckDB> instance_;
};

// The database and the reader of a connection that Database::Connect has made.
Database& DatabaseOf(duckdb::ClientContext& context);
table::TableReader& ReaderOf(duckdb::ClientContext& context);

}  // namespace meltrun::sql
