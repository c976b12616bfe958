#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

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

// A data file with the deletes that apply to it.
struct FileTask {
  iceberg::FilePtr file;
  std::vector<iceberg::FilePtr> position_deletes;  // One vector, or any number of files.
  std::vector<iceberg::FilePtr> equality_deletes;

  std::set<std::string> PositionDeleteIdentities() const;
  bool has_deletes() const { return !position_deletes.empty() || !equality_deletes.empty(); }
  // All of its deletes but one set of positions that is for this file alone.
  std::vector<iceberg::FilePtr> LooseDeletes() const;
};

std::vector<FileTask> PairWithDeletes(const Table& table, const LiveFiles& files);

// Every data file of the table's current snapshot.
std::vector<FileTask> CurrentTasks(const Table& table);

std::map<iceberg::Partition, std::vector<FileTask>> ByPartition(std::vector<FileTask> tasks);

}  // namespace meltrun::table
