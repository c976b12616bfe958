#pragma once

#include "connectors/postgres/lock_watch.h"
#include "connectors/postgres/notes.h"
#include "connectors/postgres/values.h"
#include "pipeline/reference_table.h"

namespace meltrun::ingest::postgres {

// Reads the table in PostgreSQL that an Iceberg table is meant to equal, for `verify --against`.
class SourceTableReader final : public ReferenceTable {
 public:
  // `name` is "schema.table" or "table". If it is empty, the table is the one that `table` mirrors or is named like.
  SourceTableReader(const std::string& url, const table::Table& table, const std::string& name);

  std::string name() const override { return shape_.ToString(); }
  const iceberg::Type& columns() const override { return columns_; }
  const std::vector<std::string>& odd_columns() const override { return odd_columns_; }
  bool is_filtered() const override { return !notes_.filter.empty(); }

  IsBehind Freeze() override;
  table::RowSupply rows() override;
  bool IsFollowedBy(const table::Table& table) override;

 private:
  void ReconnectIfEnded();

  std::unique_ptr<Database> database_;
  LockWatch locks_;
  std::shared_ptr<const LockWatch::Watched> watched_;  // The session, from the first Freeze on.
  TableDefinition shape_;
  MirrorNotes notes_;
  iceberg::Type columns_ = iceberg::Type::Struct({});
  std::vector<std::string> odd_columns_;
  ColumnStates states_;
};

}  // namespace meltrun::ingest::postgres
