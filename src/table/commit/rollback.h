#pragma once

#include <string>
#include <vector>

#include "table/commit/change.h"
#include "table/table.h"

namespace meltrun::table {

// A planned rollback: the change to commit, and its side effects to report to the user.
struct Rollback {
  Change change;
  std::vector<Advance> rewound;               // The sources whose positions move back.
  std::vector<std::string> restored_columns;  // The columns that get their earlier type back.
};

// Plans to make `snapshot` the current one. Later snapshots are kept, so the table can be rolled forward again.
//
// The schema stays, as in any engine. The exception is a column that has since been replaced to change its type: the
// snapshot's files hold only the earlier column, so it is restored, or its values would read as null.
Rollback PlanRollback(const Table& table, const iceberg::Snapshot& snapshot);

}  // namespace meltrun::table
