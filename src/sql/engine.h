#pragma once

#include <functional>
#include <memory>
#include <string>

#include "iceberg/type.h"
#include "sql/database.h"

namespace meltrun::sql {

// The field attribute that marks a decimal result column as really an integer too wide for a long, such as a sum.
inline constexpr const char* kWholeNumberAttribute = "whole-number";

// The columns and the rows that one statement returns.
struct ResultSet {
  iceberg::Type row;
  std::function<BatchPtr()> next;  // Computes and returns the next batch, or null after the last.
};

// Whether `text` ends with a semicolon that is outside any quotes. Trailing comments are ignored.
bool EndsStatement(const std::string& text);

// Runs SQL on the catalog's tables with an embedded, read-only DuckDB. A query sees all tables at one moment.
class Engine {
 public:
  // Tables come from `reader`, as `mode` says until `SET live` or `SET sync` changes that.
  Engine(const table::Environment& environment, table::TableReader& reader, table::ReadMode mode = {});
  // The same in a database that others use too.
  Engine(Database& database, table::TableReader& reader);
  ~Engine();

  // Runs `statements` in order, and calls `consume` for each one that returns rows. A result is valid only during that
  // call.
  void Run(const std::string& statements, const std::function<void(const ResultSet&)>& consume);

  // Makes the statement that is running fail soon. A signal handler may call it.
  void Interrupt();

  // If set, this is called periodically during a query with the fraction that is done, from 0 to 1.
  std::function<void(double)> on_progress;

 private:
  std::unique_ptr<Database> own_database_;
  std::unique_ptr<duckdb::Connection> connection_;
};

}  // namespace meltrun::sql
