#pragma once

#include <string>

#include "connectors/records/source.h"

namespace meltrun::ingest {

// How many of the tables' stored positions are still valid for a file. A position matches if the file still starts with
// the data that was read up to it.
enum class PositionMatch { kAll, kSome, kNone };

// The facts about one file that its reader copies into every block and position.
struct FileLabel {
  std::string stream;
  std::string name;  // Names the file in error messages.
  std::string location;
  FolderColumns folder_columns;
  Json members = Json::object();  // JSON members that are added to every position.
  // The file's size and time of change. It is stored in the final position of a file that cannot grow, so that the next
  // run can skip the file without reading it.
  std::string stamp;
  bool has_moved = false;  // If set, the position is stored again even if there are no new records.

  void ApplyTo(Block& block) const {
    block.stream = stream;
    block.location = location;
    block.folder_columns = folder_columns;
  }
};

// Reads the records of one file in blocks, and can resume from stored positions.
class BlockReader : public Source {
 public:
  // Skips to the lowest position in `from.wanted` if all of them match the file and none is null. Otherwise the reader
  // stays at the start of the file.
  virtual PositionMatch Resume(const Resumption& from) = 0;
  // Returns the positions given to Resume that match the file and that the reader has not reached yet.
  virtual Resumption Unreached() const { return {}; }
};

}  // namespace meltrun::ingest
