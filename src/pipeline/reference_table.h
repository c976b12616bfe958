#pragma once

#include "table/verify.h"

namespace meltrun::ingest {

// A table in a source database that `verify --against` compares an Iceberg table with.
class ReferenceTable {
 public:
  // Thrown by the rows at a value that the Iceberg table's column cannot hold. The object is then of no more use.
  struct ValueDoesNotFit : Error {
    explicit ValueDoesNotFit(const Error& error) : Error(error) {}
  };
  // Says whether an Iceberg table is mirrored, but not up to some moment of the source.
  using IsBehind = std::function<bool(const table::Table&)>;

  virtual ~ReferenceTable() = default;

  virtual std::string name() const = 0;
  // The columns of the Iceberg table that this table has too.
  virtual const iceberg::Type& columns() const = 0;
  // A message for each column that only one of the two has. Those that a pipeline leaves out on purpose do not count.
  virtual const std::vector<std::string>& odd_columns() const = 0;
  // Whether the Iceberg table is meant to have only some of the rows, because of --where or --sample.
  virtual bool is_filtered() const = 0;

  // Makes `rows` give the rows as they are at this moment, and returns a test for that moment.
  virtual IsBehind Freeze() = 0;
  virtual table::RowSupply rows() = 0;
  // Whether a process is mirroring into `table` right now.
  virtual bool IsFollowedBy(const table::Table& table) = 0;
};

}  // namespace meltrun::ingest
