#pragma once

#include <map>
#include <string>
#include <vector>

#include "iceberg/puffin.h"
#include "table/commit/change.h"
#include "table/write/pending.h"

namespace meltrun::table {

// What a writer's changes need of the table's schema, and how they are to be applied.
struct WriterSchema {
  iceberg::Type row = iceberg::Type::Struct({});  // Its fields are matched to the table's by name.
  std::vector<std::string> key;                   // Without a key, rows are appended.
  bool owns_schema = false;                       // See TableWriter::Options for these two.
  bool is_partial = false;
  std::vector<int> dropped_ids;          // The table's columns that the writer drops, by field id.
  std::map<int, std::string> new_names;  // The names that an owner of the schema gives to columns, by field id.
  bool keeps_old_rows = false;  // See MergeRule. An owner of the schema then keeps the columns that only old rows have.

  // Changes the table's current schema as the writer's next commit will. Throws if the table cannot take the rows.
  void ApplyTo(iceberg::TableMetadata& table) const;
};

// The rows of one snapshot that have a key which a tail changes. A rewrite moves rows, so this holds for no other
// snapshot.
struct ReplacedRows {
  int64_t snapshot_id = 0;
  std::map<std::string, iceberg::Bitmap> positions;  // By the data file's path.
};

// An immutable view of the changes that wait for one table's next commit. A reader applies it to the table's snapshot
// (see TailOverlay), and so sees what that commit would make of the table.
struct Tail {
  std::string table_uuid;
  // Of the latest snapshot that the writer knows. An earlier one may lack changes that the writer has committed.
  int64_t sequence_number = 0;
  // The tail applies to a snapshot that stores each `from`, and brings it to each `to`.
  std::vector<Advance> advances;
  // Of two tails of one writer that have the same id, the later has all the changes of the earlier and perhaps more.
  // It is 0 if nothing waits, and the members below are then empty.
  int64_t id = 0;
  WriterSchema schema;
  PendingChanges changes;
  std::shared_ptr<const ReplacedRows> replaced;  // If this is null, readers find those rows by their keys.
};

}  // namespace meltrun::table
