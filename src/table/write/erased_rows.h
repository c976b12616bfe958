#pragma once

#include <absl/container/flat_hash_set.h>

#include "table/keys.h"
#include "table/table.h"
#include "table/write/pending.h"

namespace meltrun::table {

// Names the table of a table's erased rows. Every erasure changes it, so that writers look at their changes again.
inline constexpr const char* kErasedProperty = "meltrun.erased";

// The rows that have been erased from a table, so that no replay or copy brings them back. A row is known by its key,
// or in a table without one by its values. Only a salted SHA-256 hash of that is kept, in a table of its own.
//
// Any thread may use it.
class ErasedRows {
 public:
  // Loads the erased rows of `table`. Throws if the table that keeps their hashes is gone.
  ErasedRows(const Environment& environment, const iceberg::TableMetadata& table);

  // A struct of the columns by which the rows of `table` would be known if they were erased now.
  static iceberg::Type IdentifyingColumns(const iceberg::TableMetadata& table);
  // Commits the hashes of more rows, which are the Keys of their IdentifyingColumns. Returns the value of
  // kErasedProperty that puts them into effect.
  static std::string Add(const Table& table, std::span<const Key> keys);

  bool empty() const { return groups_.empty(); }
  // Whether the loaded rows are still those of `table`, which may have had another erasure.
  bool IsFor(const iceberg::TableMetadata& table) const;

  // A flag for each row, which is 1 unless it is erased. Columns are matched by name.
  std::vector<uint8_t> KeptAmong(const arrow::RecordBatch& rows) const;
  BatchPtr Without(const BatchPtr& rows) const;
  // Returns the changes that concern no erased row, or nothing if that is all of them.
  std::optional<PendingChanges> Without(const PendingChanges& changes) const;

 private:
  // The rows that are known by the same columns.
  struct Group {
    iceberg::Type columns = iceberg::Type::Struct({});
    absl::flat_hash_set<int32_t> hints;  // A few bits of a fast hash, which spare most rows the slow one.
    absl::flat_hash_set<std::string> hashes;
  };

  ChangeBatch Without(ChangeBatch batch) const;

  std::string property_;
  iceberg::Type row_;
  std::string salt_;
  std::map<std::string, Group> groups_;  // By the columns' field ids, or "" for the table's key.
};

}  // namespace meltrun::table
