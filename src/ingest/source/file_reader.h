#pragma once

#include <string>

#include "ingest/source/source.h"

namespace meltrun::ingest {

// At how many of the tables' positions a file still starts as it did.
enum class Match { kAll, kSome, kNone };

// What a reader puts into the blocks and positions of one file.
struct FileLabel {
  std::string stream;
  std::string name;  // For messages.
  std::string location;
  FolderColumns folder_columns;
  Json members = Json::object();  // Added to every position.
  // Goes into the position at the end of a file that cannot grow, which can then be skipped unread the next time.
  std::string stamp;
  bool has_moved = false;  // Then the position is stored again, even if there are no new records.

  void ApplyTo(Block& block) const {
    block.stream = stream;
    block.location = location;
    block.folder_columns = folder_columns;
  }
};

// The records of one file.
class FileReader : public Source {
 public:
  // Skips to the least wanted position if all of them match and none is null. Otherwise it stays at the start.
  virtual Match Resume(const Resumption& from) = 0;
  // Of the positions given to Resume, those that match and have not been reached.
  virtual Resumption Unreached() const { return {}; }
};

}  // namespace meltrun::ingest
