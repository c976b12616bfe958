#pragma once

#include <string>
#include <vector>

#include "base/properties.h"

// Records in table properties what a table's columns are for: which stream owns each by partial updates, or what a
// column of tiles aggregates. The first writer makes the claim, and a later one that means something else is refused.
namespace meltrun::ingest {

// The columns that the stream `owner` has claimed.
std::vector<std::string> ColumnsOwnedBy(const std::string& owner, const Properties& properties);

// Claims `columns` for the stream `owner`. Throws if another stream owns one of them.
void ClaimColumns(const std::string& owner, const std::vector<std::string>& columns, Properties& properties);

// Throws if any column has an owner, whose values whole rows would wipe out.
void RequireNoOwners(const Properties& properties);

// Records what each column of tiles holds (see Tiles::Options::Meanings). Throws if a column is known to hold something
// else, or if `meanings` is empty and the table holds tiles.
void DefineTiles(const Properties& meanings, Properties& properties);

}  // namespace meltrun::ingest
