#pragma once

#include <map>
#include <string>

#include "base/once.h"
#include "iceberg/puffin.h"
#include "table/read/file_reader.h"
#include "table/read/plan.h"

namespace meltrun::table {

// Turns deletion vectors and position-delete files into one bitmap for each data file. Every delete file is read once,
// as a stream, and a data file's positions are held only until they are taken.
class PositionDeletes {
 public:
  explicit PositionDeletes(const Table& table) : table_(table) {}

  // Every task must be registered before the first call to TakeDead.
  void Register(const FileTask& task);
  // Returns the deleted positions of the task's file. Call it once for each task. Safe for concurrent use.
  iceberg::Bitmap TakeDead(const FileTask& task);

 private:
  // Deleted positions, by the path of their data file.
  using ByTarget = std::map<std::string, iceberg::Bitmap, std::less<>>;

  // A position-delete file, or a Puffin file with those of its vectors that are needed.
  struct Source {
    std::map<std::string, iceberg::FilePtr> entry_by_target;
    std::set<std::string> listed_twice;  // A faulty writer may commit one data file twice.
    Once<ByTarget> bitmaps;
  };

  ByTarget ReadVectors(const Source& source) const;
  ByTarget ReadPositions(const Source& source) const;

  const Table& table_;
  std::map<std::string, Source> sources_;
};

// Returns a filter that removes the rows at the positions that `dead` returns. `dead` is not called until there are
// rows to filter.
DeleteFilter PositionDeleteFilter(std::function<const iceberg::Bitmap&()> dead);

}  // namespace meltrun::table
