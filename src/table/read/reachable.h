#pragma once

#include <set>
#include <string>

#include "table/table.h"

namespace meltrun::table {

// Every file that the table's metadata leads to, from any retained snapshot, spelled as it is recorded.
std::set<std::string> ReachableFiles(const Table& table);

}  // namespace meltrun::table
