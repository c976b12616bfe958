#pragma once

#include <map>
#include <span>
#include <vector>

#include "iceberg/puffin.h"
#include "table/commit/change.h"
#include "table/read/plan.h"

namespace meltrun::table {

// The positions that are deleted in each data file, remembered from one commit or attempt to the next. It writes them
// as vectors in format version 3 and as position-delete files in version 2: one merged set for each data file.
class DeadRows {
 public:
  struct More {
    const FileTask* task;
    iceberg::Bitmap positions;
  };

  explicit DeadRows(const Table& table) : table_(table) {}

  // Reads the position deletes of those `tasks` whose deletes are not the ones remembered. The next two need it first.
  void Load(std::span<const FileTask* const> tasks);
  const iceberg::Bitmap& Of(const FileTask& task) const { return dead_.at(task.file->path).positions; }
  // Makes `change` delete these rows too. A file with no row left is removed.
  void Add(const std::vector<More>& more, Change& change);

  void ForgetAllBut(const std::vector<FileTask>& live);

 private:
  struct Dead {
    std::set<std::string> deletes;  // The identities of the files that hold exactly these positions.
    iceberg::Bitmap positions;
  };

  void Write(const std::vector<const FileTask*>& touched, Change& change);

  const Table& table_;
  std::map<std::string, Dead> dead_;
};

}  // namespace meltrun::table
