#pragma once

#include "decode/layout.h"

namespace meltrun::ingest {

// What to do when records bring a new column or a wider type.
enum class SchemaChanges { kEvolve, kStop, kIgnore };

// Adds the new columns of `incoming` to `columns`, and widens the types of existing ones, as far as `policy` allows.
// `incoming` is the records' own schema or the user's --schema. Throws for a change of type that Iceberg cannot follow.
void MergeColumns(Columns& columns, const Columns& incoming, SchemaChanges policy);

// Gives a field the type that one of its values needs, and adds the field if it is new. Throws if `policy` forbids
// that.
void SetInferredType(Columns& columns, const LayoutMismatch::NewType& request, SchemaChanges policy);

}  // namespace meltrun::ingest
