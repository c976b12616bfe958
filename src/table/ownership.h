#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "table/table.h"

// Whether a table's files are its own to delete.
namespace meltrun::table {

// Says why they are not, as far as the table's own metadata tells.
std::optional<std::string> WhyFilesAreShared(const Table& table);

// The catalog's other tables that keep files within one table's folder.
struct Neighbours {
  std::optional<catalog::TableName> sharer;  // One that writes to the same folders.
  std::vector<std::string> folders;          // Those of all of them. Canonical, and ending in a slash.
  std::vector<std::string> unchecked;        // For each table that could not be loaded, a message.
};

// Where a catalog's tables keep their files. That takes loading each, so threads share what is known: a table is
// loaded again after a day, and listing the names takes at most a hundredth of the time.
class TableFolders {
 public:
  Neighbours NeighboursOf(const Table& table);

 private:
  struct Known {
    std::vector<std::string> folders;
    std::optional<std::string> failure;
    int64_t loaded_ms = 0;
  };

  void Update(const Environment& environment);

  std::mutex mutex_;
  std::map<catalog::TableName, Known> known_;
  std::vector<std::string> unlisted_;  // A message for each namespace that this user may not list.
  int64_t list_due_ms_ = 0;
};

}  // namespace meltrun::table
