#pragma once

#include <optional>

#include "ingest/postgres/pgoutput.h"
#include "ingest/postgres/values.h"
#include "table/write/pending.h"

namespace meltrun::ingest::postgres {

// Gathers one table's changes as a batch. After it has thrown, it must not be used again.
class ChangeWriter {
 public:
  // Without a `key`, rows are told apart by all that they hold.
  ChangeWriter(const iceberg::Type& row, const std::vector<std::string>& key, ColumnStates& states);

  // Says where the changes that follow have each column. One that they lack is null.
  void Follow(const Relation& relation);
  void Add(const RowChange& change);

  int64_t bytes() const { return bytes_; }
  table::ChangeBatch Finish();

 private:
  static constexpr size_t kAbsent = SIZE_MAX;

  int32_t AddOld(const std::vector<Cell>& before);
  int32_t AddNew(const RowChange& change);

  const bool has_key_;
  RowWriter rows_;
  RowWriter old_keys_;
  std::vector<size_t> cell_of_column_;
  std::vector<size_t> cell_of_key_column_;
  table::ChangeBatch batch_;
  int64_t bytes_ = 0;
};

}  // namespace meltrun::ingest::postgres
