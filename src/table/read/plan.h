#pragma once

// Scan planning: finds a snapshot's files, and pairs each data file with the deletes that apply to it.

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "base/row_cursor.h"
#include "iceberg/predicate.h"
#include "table/read/file_reader.h"
#include "table/table.h"

namespace meltrun::table {

// The data and delete files of a snapshot.
struct LiveFiles {
  std::vector<iceberg::FilePtr> data;  // Oldest first.
  std::vector<iceberg::FilePtr> deletes;
  int64_t data_files_total = 0;  // Pruned ones included.
};

// Returns the files of `snapshot` that can hold or delete rows matching `filter`, which is bound to `row`. A null
// snapshot has no files.
LiveFiles ListFiles(const Table& table, const iceberg::Snapshot* snapshot, const iceberg::Predicate& filter = {},
                    const iceberg::Type& row = {});

// Returns a test of whether a file's partition and statistics allow a row that matches `filter`, which is bound to the
// current schema.
std::function<bool(const iceberg::DataFile&)> MayHoldMatches(const iceberg::TableMetadata& table,
                                                             const iceberg::Predicate& filter);

// A condition that holds for all of `values`, by which files and pages can be skipped.
iceberg::Predicate CoveringAll(const iceberg::Field& column, const arrow::Array& values);

// Whether an earlier release stored this deletion vector where DuckDB may confuse it with another; see WritePuffin. The
// next upsert or optimizing pass rewrites such a vector.
bool IsMisplacedVector(const iceberg::DataFile& deletes);

// A data file with the deletes that apply to it.
struct FileTask {
  iceberg::FilePtr file;
  std::vector<iceberg::FilePtr> position_deletes;  // One deletion vector, or any number of delete files.
  std::vector<iceberg::FilePtr> equality_deletes;
  std::vector<RowRange> candidates;  // If not empty, only these ascending ranges can match the filter.
  // A TailOverlay sets these two: rows in memory to read in place of `file`, and deletes that are not committed yet.
  std::shared_ptr<const StoredFile> contents;
  std::vector<DeleteFilter> more_deletes;

  // Makes a row a candidate that comes after all others. Each range is read as a batch of its own, so the rows between
  // two near candidates become candidates too.
  void AddCandidate(int64_t position) {
    constexpr int64_t kGapRowsMax = 512;
    if (candidates.empty() || position > candidates.back().end + kGapRowsMax) candidates.push_back({position});
    candidates.back().end = position + 1;
  }

  std::set<std::string> PositionDeleteIdentities() const;
  bool has_deletes() const { return !position_deletes.empty() || !equality_deletes.empty(); }
  // The fraction of the file's rows that are deleted. Equality deletes and position-delete files that cover several
  // data files are not counted, as their effect is unknown without reading them.
  double DeadShare() const;
  // Estimates from DeadShare.
  int64_t LiveBytes() const { return LivePartOf(file->size_bytes); }
  int64_t LiveRows() const { return LivePartOf(file->record_count); }
  int64_t LivePartOf(int64_t whole) const {
    return static_cast<int64_t>(static_cast<double>(whole) * (1 - DeadShare()));
  }
  // The deletes that optimizing should convert: all except one vector or position-delete file that applies to this data
  // file alone and is not misplaced.
  std::vector<iceberg::FilePtr> LooseDeletes() const;
};

int64_t LiveBytesOf(const std::vector<FileTask>& tasks);

// Returns a task for each of the data files, in the same order.
std::vector<FileTask> PairWithDeletes(const Table& table, const LiveFiles& files);

// Returns a task for every data file of the table's current snapshot.
std::vector<FileTask> CurrentTasks(const Table& table);

std::map<iceberg::Partition, std::vector<FileTask>> ByPartition(std::vector<FileTask> tasks);

}  // namespace meltrun::table
