#pragma once

#include "ingest/decode/layout.h"

namespace meltrun::ingest {

// What to do when records bring a new column or a wider type.
enum class SchemaChanges { kEvolve, kStop, kIgnore };

// Brings in the columns of a schema: the events' own, or one whose notes say that it was declared.
// Throws for a type that the column cannot follow, naming both.
void MergeColumns(Columns& columns, const Columns& incoming, SchemaChanges policy);

// Does what a value has asked for.
void Infer(Columns& columns, const Misfit::NewType& request, SchemaChanges policy);

}  // namespace meltrun::ingest
