#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "table/table.h"

// Decides whether a table's files are safe to delete, or may belong to another table too.
namespace meltrun::table {

// Returns a reason if the table's own metadata shows that its files may be shared: it has gc.enabled=false, or is a
// copy of a table elsewhere.
std::optional<std::string> WhyFilesAreShared(const Table& table);

// The catalog's other tables that keep files inside one table's folder.
struct Neighbours {
  std::optional<catalog::TableName> sharer;  // A table that writes to the very same folders, if there is one.
  std::vector<std::string> folders;          // The folders of all such tables, canonical and ending in a slash.
  std::vector<std::string> unchecked;        // A message for each table or namespace that could not be checked.
};

// A cache of where a catalog's tables keep their files, since finding out takes loading every table. A table is
// reloaded after a day, and the list of tables is at most a minute old. Safe for concurrent use.
class TableFolders {
 public:
  Neighbours NeighboursOf(const Table& table);

 private:
  struct Known {
    std::vector<std::string> folders;    // The table's location, data folder and metadata folder.
    std::optional<std::string> failure;  // A message, if the last attempt to load the table failed.
    int64_t loaded_ms = 0;
  };

  void Update(const Environment& environment);

  std::mutex mutex_;
  std::map<catalog::TableName, Known> known_;
  std::vector<std::string> unlisted_;  // A message for each namespace that this user may not list.
  int64_t list_due_ms_ = 0;            // When the tables' names are next listed.
};

}  // namespace meltrun::table
