#pragma once

#include "connectors/mirror/source_table.h"

namespace meltrun::ingest::mirror {

// How far a copy has come. The snapshot of the staging branch stores this as its position.
struct Checkpoint {
  // The key of that position.
  static constexpr const char* kKey = "copy";

  Position applied;                 // The branch has the log's changes up to here.
  Offset read_until = 0;            // No row that it has read is from later than this.
  std::vector<KeyRange> remaining;  // What has not been read yet.
  int64_t total_bytes = 0;
  int64_t rows = 0;          // How many rows have been read.
  bool has_changes = false;  // Whether any of the log's changes has been applied.
  bool can_resume = false;
  Properties description;  // What the connector needs to tell whether the copy is still good.

  static Checkpoint FromJson(const Json& json);
  // Ranges that adjoin are stored as one.
  Json ToJson() const;
};

// An unfinished copy that a table's staging branch holds.
struct StagedCopy {
  Checkpoint checkpoint;
  iceberg::Type row;

  // Nothing unless the table has such a copy, and that can be resumed.
  static std::optional<StagedCopy> In(const table::Table& table);
};

}  // namespace meltrun::ingest::mirror
