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

// Makes one attempt to commit the changes, to all of the tables or none. Every change to a table goes through here. The
// tables must share a catalog, and move to their new versions on success. Throws ErrorKind::kOvertaken if a source's
// stored position is not the one that its advance starts from.
catalog::CommitResult TryCommit(std::vector<TableChange> changes);

// Commits the change that `prepare` makes for the table's current version, and calls `prepare` again whenever another
// commit lands first. Returns false if `prepare` returns nullopt. Throws ErrorKind::kUncertain if the outcome is
// unknown; the change's files must then be neither deleted nor reused.
bool Commit(Table& table, const std::function<std::optional<Change>()>& prepare);

// The arguments of Commit for one of several tables.
struct Proposal {
  Table* table;
  std::function<std::optional<Change>()> prepare;
};

// Commits to several tables, which are prepared in parallel. They commit atomically if the catalog supports that, and
// otherwise one by one.
bool Commit(std::span<const Proposal> proposals);

// Moves positions that an earlier release stored in a separate file into the table's metadata, as any commit would.
// Does nothing if the table has no such file.
void UpgradePositions(Table& table);

// The error for a commit that finds a source's position moved by another process.
Error PositionWasMoved(const Table& table, const std::string& source);

// Throws, as a commit would, if a source's stored position is not the one that its advance starts from.
void RequireUnmoved(const Table& table, const std::vector<Advance>& advances);

// Throws if meltrun cannot write to the table: format version 1, encryption, or an unknown partition transform.
void RequireWritable(const iceberg::TableMetadata& table);

}  // namespace meltrun::table
