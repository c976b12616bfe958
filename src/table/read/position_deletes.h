#pragma once

#include <map>
#include <mutex>
#include <string>

#include "base/once.h"
#include "iceberg/puffin.h"
#include "table/read/plan.h"

namespace meltrun::table {

// Turns vectors and position-delete files into bitmaps. Safe for concurrent use.
class PositionDeletes {
 public:
  explicit PositionDeletes(const Table& table) : table_(table) {}

  // A file that names several data files is read once, however many of them are asked for.
  iceberg::Bitmap DeadPositions(const FileTask& task);

 private:
  using ByTarget = std::map<std::string, iceberg::Bitmap, std::less<>>;

  iceberg::Bitmap ReadVector(const iceberg::DataFile& vector) const;
  ByTarget ReadFile(const iceberg::FilePtr& file) const;
  const ByTarget& Shared(const iceberg::FilePtr& file);

  const Table& table_;
  std::mutex mutex_;
  std::map<std::string, Once<ByTarget>> shared_;
};

}  // namespace meltrun::table
