#pragma once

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

// A data file with the deletes that apply to it.
struct FileTask {
  iceberg::FilePtr file;
  std::vector<iceberg::FilePtr> position_deletes;  // One vector, or any number of files.
  std::vector<iceberg::FilePtr> equality_deletes;

  std::set<std::string> PositionDeleteIdentities() const;
};

std::vector<FileTask> PairWithDeletes(const Table& table, const LiveFiles& files);

// Every data file of the table's current snapshot.
std::vector<FileTask> CurrentTasks(const Table& table);

}  // namespace meltrun::table
