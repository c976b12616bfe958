#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "base/row_cursor.h"
#include "iceberg/predicate.h"
#include "table/table.h"

namespace meltrun::table {

struct LiveFiles {
  std::vector<iceberg::FilePtr> data;  // Oldest first.
  std::vector<iceberg::FilePtr> deletes;
  int64_t data_files_total = 0;  // Pruned ones included.
};

// The files of `snapshot`, which may be null, that can hold or delete rows that match. `filter` is bound to `row`.
LiveFiles ListFiles(const Table& table, const iceberg::Snapshot* snapshot, const iceberg::Predicate& filter = {},
                    const iceberg::Type& row = {});

// Whether a file's partition and statistics allow for a row that matches. `filter` is bound to the current schema.
std::function<bool(const iceberg::DataFile&)> MayHoldMatches(const iceberg::TableMetadata& table,
                                                             const iceberg::Predicate& filter);

// Whether an earlier version of meltrun put this deletion vector where DuckDB may take another for it; see WritePuffin.
// The next upsert or optimizing pass writes it again.
bool IsMisplacedVector(const iceberg::DataFile& deletes);

// A data file with the deletes that apply to it.
struct FileTask {
  iceberg::FilePtr file;
  std::vector<iceberg::FilePtr> position_deletes;  // One vector, or any number of files.
  std::vector<iceberg::FilePtr> equality_deletes;
  std::vector<RowRange> candidates;  // If there are any, no other row matches the filter. Ascending.

  std::set<std::string> PositionDeleteIdentities() const;
  bool has_deletes() const { return !position_deletes.empty() || !equality_deletes.empty(); }
  // Equality deletes and shared position deletes do not count, as their reach is unknown until they are converted.
  double DeadShare() const;
  int64_t LiveBytes() const { return LivePartOf(file->size_bytes); }
  int64_t LiveRows() const { return LivePartOf(file->record_count); }
  int64_t LivePartOf(int64_t whole) const {
    return static_cast<int64_t>(static_cast<double>(whole) * (1 - DeadShare()));
  }
  // All of its deletes but one set of positions that is for this file alone, and is not misplaced.
  std::vector<iceberg::FilePtr> LooseDeletes() const;
};

int64_t LiveBytesOf(const std::vector<FileTask>& tasks);

std::vector<FileTask> PairWithDeletes(const Table& table, const LiveFiles& files);

// Every data file of the table's current snapshot.
std::vector<FileTask> CurrentTasks(const Table& table);

std::map<iceberg::Partition, std::vector<FileTask>> ByPartition(std::vector<FileTask> tasks);

}  // namespace meltrun::table
