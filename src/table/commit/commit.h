#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "table/commit/change.h"
#include "table/table.h"

namespace meltrun::table {

struct TableChange {
  Table& table;
  Change change;
};

// The one way that tables change: one attempt, for all of them or none. They share a catalog, and move to their new
// versions if it commits. Throws if a source's stored position is not the one its advance starts from.
catalog::CommitResult TryCommit(std::vector<TableChange> changes);

// Commits what `prepare` makes for the table's version, and asks it again whenever another commit lands first.
// Returns false if `prepare` gives up. An unknown outcome throws ErrorKind::kUncertain, and then no file may be deleted
// or used again.
bool Commit(Table& table, const std::function<std::optional<Change>()>& prepare);

struct Proposal {
  Table* table;
  std::function<std::optional<Change>()> prepare;
};

// The same for several tables, which are prepared in parallel. They commit together if the catalog can do that, and
// otherwise one by one.
bool Commit(std::span<const Proposal> proposals);

// Makes a table independent of a file of positions that an earlier version of meltrun wrote, as any commit does. It
// costs nothing if the table has none.
void UpgradePositions(Table& table);

// Throws what a commit with these advances would, if the fence stops it.
void RequireUnmoved(const Table& table, const std::vector<Advance>& advances);

// Throws unless meltrun can write to a table like this.
void RequireWritable(const iceberg::TableMetadata& table);

}  // namespace meltrun::table
