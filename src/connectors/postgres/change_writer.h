#pragma once

#include "connectors/mirror/source_table.h"
#include "connectors/postgres/pgoutput.h"
#include "connectors/postgres/values.h"
#include "table/write/pending.h"
#include "transform/metadata_columns.h"

namespace meltrun::ingest::postgres {

// Turns one table's row changes from the replication stream into a ChangeBatch. After it has thrown, it must not be
// used again.
class ChangeWriter {
 public:
  // Without a `key`, rows are told apart by all of their values. `states` has what is learnt about each column's
  // values across batches, and must outlive this.
  ChangeWriter(const iceberg::Type& row, const std::vector<std::string>& key, ColumnStates& states,
               const std::vector<std::string>& metadata_columns = {});

  // Says which columns the following changes have, and in what order. A column that they lack has the
  // text that `absent_values` has for its name, or else is null.
  void SetRelation(const Relation& relation, const std::map<std::string, std::string>& absent_values = {});
  // Returns whether the change leaves some value unchanged.
  bool Add(const RowChange& change);
  // Gives the change that has just been added the values of its metadata columns.
  void SetOrigin(const ChangeOrigin& origin);
  // Describes the change that has just been added, for which Add has returned true.
  mirror::PartialUpdate Describe(const RowChange& change, Lsn commit_lsn) const;
  // Whether some change of the batch so far has no value for the column, since that is large and was not changed.
  bool LeavesUnchanged(std::string_view column) const;

  // The size that the batch's changes had in the stream.
  int64_t bytes() const { return bytes_; }
  // Returns the batch, and starts a new one.
  table::ChangeBatch Finish();

 private:
  static constexpr size_t kAbsent = SIZE_MAX;

  // These append a row's key or values from before the change, and its values after it. They return the row's number.
  int32_t AddOld(const std::vector<Cell>& before);
  int32_t AddNew(const RowChange& change);
  Cell AbsentCell(const iceberg::Field& column) const;

  const bool has_key_;
  RowWriter rows_;
  RowWriter old_keys_;
  MetadataColumnBuilder row_origins_;
  MetadataColumnBuilder old_key_origins_;
  std::vector<size_t> cell_of_column_;
  std::vector<size_t> cell_of_key_column_;
  std::map<std::string, std::string> absent_values_;
  bool is_partial_ = false;  // Whether the last change has left some value unchanged.
  table::ChangeBatch batch_;
  int64_t bytes_ = 0;
};

}  // namespace meltrun::ingest::postgres
