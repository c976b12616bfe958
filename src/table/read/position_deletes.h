#pragma once

#include <map>
#include <string>

#include "base/once.h"
#include "iceberg/puffin.h"
#include "table/read/file_reader.h"
#include "table/read/plan.h"

namespace meltrun::table {

// Turns vectors and position-delete files into one bitmap for each data file. Every file is read once, as a stream,
// and what it holds for a data file is kept only until that is asked for.
class PositionDeletes {
 public:
  explicit PositionDeletes(const Table& table) : table_(table) {}

  // Every task must be registered before the first is asked for.
  void Register(const FileTask& task);
  // Once for each task. Threads may call it together.
  iceberg::Bitmap TakeDead(const FileTask& task);

 private:
  using ByTarget = std::map<std::string, iceberg::Bitmap, std::less<>>;

  // A file of positions, or a Puffin file with the vectors in it that are needed.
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

// Takes out the rows at the positions that `dead` gives. It is not asked before there are rows to sift.
Sieve SieveOfPositions(std::function<const iceberg::Bitmap&()> dead);

}  // namespace meltrun::table
