#pragma once

#include <functional>
#include <memory>
#include <string>

#include "iceberg/type.h"
#include "table/live/table_reader.h"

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
  // Tables come from `reader`, as `mode` says until `SET live` or `SET sync` changes that. With `is_confined`, the
  // engine accepts only queries and those two settings, and never spills to disk, which suits untrusted users.
  Engine(const table::Environment& environment, table::TableReader& reader, table::ReadMode mode = {},
         bool is_confined = false);
  ~Engine();

  // Runs `statements` in order, and calls `consume` for each one that returns rows. A result is valid only during that
  // call.
  void Run(const std::string& statements, const std::function<void(const ResultSet&)>& consume);

  // Makes the statement that is running fail soon. A signal handler may call it.
  void Interrupt();

  // If set, this is called periodically during a query with the fraction that is done, from 0 to 1.
  std::function<void(double)> on_progress;

 private:
  struct Database;
  const table::Environment& environment_;
  table::TableReader& reader_;
  std::unique_ptr<Database> database_;
  bool is_confined_ = false;
};

}  // namespace meltrun::sql
