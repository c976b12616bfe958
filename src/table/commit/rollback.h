#pragma once

#include <string>
#include <vector>

#include "table/commit/change.h"
#include "table/table.h"

namespace meltrun::table {

struct Rollback {
  Change change;
  std::vector<Advance> rewound;               // The sources whose positions move with it.
  std::vector<std::string> restored_columns;  // Those that get their earlier type back.
};

// Makes `snapshot` the current one. Later snapshots are kept, so the table can be rolled forward again.
//
// The schema stays, as in any engine, but for columns that were replaced since to change their type: the snapshot's
// files hold only the earlier ones, and would read as null.
Rollback PlanRollback(const Table& table, const iceberg::Snapshot& snapshot);

}  // namespace meltrun::table
