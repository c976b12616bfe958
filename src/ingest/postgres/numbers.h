#pragma once

#include "ingest/postgres/scope.h"

// The types of `numeric` columns that declare no scale, or more digits than a decimal has. See ScaleToHold.
namespace meltrun::ingest::postgres {

// Gives those columns the scales that they have in `had`, the mirror's rows. The ones in `as_text` become strings.
void KeepNumberTypes(Pairing& pairing, const iceberg::Type& had, const std::set<std::string>& as_text);

void SetScales(Pairing& pairing, const std::map<std::string, int>& scales);

// Gives those columns scales that hold all of the values that the session sees. It reads the table once, if it has
// such a column. Throws if no decimal holds a column's values.
void FitScales(Pairing& pairing, Database& database);

}  // namespace meltrun::ingest::postgres
