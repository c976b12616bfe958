#pragma once

#include <optional>
#include <string>
#include <vector>

#include "table/table.h"

// Whether a table's files are its own to delete.
namespace meltrun::table {

// Says why they are not, as far as the table's own metadata tells.
std::optional<std::string> WhyFilesAreShared(const Table& table);

// The catalog's other tables that keep files within this one's folder. It loads every table.
struct Neighbours {
  std::optional<catalog::TableName> sharer;  // One that writes to the same folders.
  std::vector<std::string> folders;          // Those of the others. Canonical, and ending in a slash.
  std::vector<std::string> unchecked;        // For each table that could not be loaded, a message.

  static Neighbours Of(const Table& table);
};

}  // namespace meltrun::table
