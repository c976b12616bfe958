#pragma once

#include <map>
#include <string>

#include "table/commit/change.h"
#include "table/table.h"

// Each snapshot that meltrun writes has its own positions: in its summary or, if they are long, in the header of its
// manifest list. A table property has a copy of the latest, which outlives the snapshot. So no engine's cleaning can
// take them.
namespace meltrun::table {

// How far each source has been replayed into a table, by the source's identity. Only the source reads its position.
using Positions = std::map<std::string, Json>;

// Nothing in the table tells any more how far its sources had been read for its current rows.
class LostPositions : public Error {
 public:
  using Error::Error;
};

// The positions that belong to the table's current rows. They follow a rollback. Throws LostPositions.
Positions StoredPositions(const Table& table);

// The positions that the table would have if `snapshot` were the current one.
Positions PositionsAt(const Table& table, const iceberg::Snapshot& snapshot);

// As StoredPositions, but empty if they are lost.
std::optional<Positions> PositionsUnlessLost(const Table& table);

// Writes the snapshot of `change` with these positions, and copies them to the property in `change.metadata`.
iceberg::Snapshot WriteSnapshotWithPositions(const Table& table, Change& change, const Positions& positions);

// `next` is the table after snapshots have expired. If none that is left has positions, its property takes them over.
void KeepPositions(const Table& table, iceberg::TableMetadata& next);

// Version 1 of the format kept long positions in a file of their own, which other engines delete as an orphan.
// This is the file that a snapshot's summary or a table's properties name, if any.
std::optional<std::string> PositionsFile(const Properties& holder);
std::string PositionsFolder(const iceberg::TableMetadata& table);
// Moves the positions from such a file into the table's property. False if there is no file to move them from.
bool AbsorbPositionsFile(storage::ObjectStore& store, iceberg::TableMetadata& table);

}  // namespace meltrun::table
