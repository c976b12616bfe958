#pragma once

#include "ingest/postgres/scope.h"
#include "table/table.h"

// For mirrors that the first release wrote. They are the ones that have a Shape and no MirrorNotes.
namespace meltrun::ingest::postgres {

// The columns whose scale would follow their values, but which that release made strings. For any table that exists.
std::set<std::string> NumbersStoredAsText(const table::Table& table, const Pairing& now);

// Why the table must be copied once to be right, if it must. It may read some of the table's columns.
std::optional<std::string> WhyUpgradeCopies(const table::Table& table, const Pairing& now);

}  // namespace meltrun::ingest::postgres
