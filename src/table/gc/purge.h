#pragma once

#include <functional>
#include <set>

#include "table/table.h"

// Support for dropping a table together with its files.
namespace meltrun::table {

// Returns a reason if the table's files must not be deleted because another table may use them. Calls `notify` with a
// message for each table that could not be checked.
std::optional<std::string> WhyNotPurged(const Table& table, const std::function<void(const std::string&)>& notify);
// Returns every file that the table's metadata refers to, and everything in its _meltrun folder.
std::set<std::string> AllFilesOf(const Table& table);

}  // namespace meltrun::table
