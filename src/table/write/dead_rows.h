#pragma once

#include <map>
#include <span>
#include <vector>

#include "iceberg/puffin.h"
#include "table/commit/change.h"
#include "table/read/plan.h"

namespace meltrun::table {

// Writes position deletes, as one merged set for each data file: a deletion vector in format version 3, and a
// position-delete file in version 2. It caches each data file's deleted positions between commits and attempts.
class DeadRows {
 public:
  // Positions to delete from one data file.
  struct NewDeletes {
    const FileTask* task;
    iceberg::Bitmap positions;
  };

  explicit DeadRows(const Table& table) : table_(table) {}

  // Reads the position deletes of `tasks`, unless the cache has them. Of and Add require their tasks to be loaded.
  void Load(std::span<const FileTask* const> tasks);
  // The deleted positions of the task's file.
  const iceberg::Bitmap& Of(const FileTask& task) const { return dead_.at(task.file->path).positions; }
  // Writes the merged deletes, and makes `change` replace the old ones with them. A data file that has no row left is
  // removed instead.
  void Add(const std::vector<NewDeletes>& more, Change& change);

  // Evicts all files but these from the cache.
  void ForgetAllBut(const std::vector<FileTask>& live);

 private:
  struct Dead {
    std::set<std::string> deletes;  // The identities of the delete files that hold exactly these positions.
    iceberg::Bitmap positions;
  };

  void Write(const std::vector<const FileTask*>& touched, Change& change);

  const Table& table_;
  std::map<std::string, Dead> dead_;  // By the data file's path.
};

}  // namespace meltrun::table
