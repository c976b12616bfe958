#pragma once

#include <map>
#include <string>

#include "table/commit/change.h"
#include "table/table.h"

// Stores source positions in a table. Each snapshot that meltrun writes holds its own positions: in its summary or, if
// they are long, in the header of its manifest list. A table property has a copy of the latest ones, so they survive
// when any engine expires the snapshot.
namespace meltrun::table {

// How far each source has been replayed into a table, by the source's identity. Only the source interprets the JSON.
using Positions = std::map<std::string, Json>;

// Thrown when the table's metadata no longer shows which positions belong to its current rows.
class LostPositions : public Error {
 public:
  using Error::Error;
};

// Returns the positions that belong to the table's current rows, so a rollback rewinds them. Throws LostPositions.
Positions StoredPositions(const Table& table);

// The positions that the table would have if `snapshot` were the current one.
Positions PositionsAt(const Table& table, const iceberg::Snapshot& snapshot);

// Like StoredPositions, but returns nullopt if the positions are lost.
std::optional<Positions> PositionsUnlessLost(const Table& table);

// Writes the snapshot of `change` with these positions, and copies them to the property in `change.metadata`.
iceberg::Snapshot WriteSnapshotWithPositions(const Table& table, Change& change, const Positions& positions);

// Call before committing an expiry. `next` is the table's metadata without the expired snapshots. If no remaining
// ancestor has positions, the current positions are stored in the property of `next`.
void KeepPositions(const Table& table, iceberg::TableMetadata& next);

// Version 1 of the stored format kept long positions in a separate file, which other engines delete as an orphan.
// Returns the location of that file, if `holder` (a snapshot's summary or a table's properties) names one.
std::optional<std::string> PositionsFile(const Properties& holder);
// The folder of such files.
std::string PositionsFolder(const iceberg::TableMetadata& table);
// Copies the positions from such a file into the table's property. Returns false if the property names no file, or the
// file is gone.
bool AbsorbPositionsFile(storage::ObjectStore& store, iceberg::TableMetadata& table);

}  // namespace meltrun::table
