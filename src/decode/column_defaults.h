#pragma once

#include "decode/record_probe.h"

// Uses of the default values that the records' schema gives to columns.
namespace meltrun::ingest {

// Sets Iceberg's initial-default of a newly added column, which is the value that older rows show, to the default in
// the record's schema. Does nothing if the schema has no usable default.
void SetInitialDefault(Layout& layout, const RecordProbe& probe, const std::string& column);

// Finds the table's key columns that are not in the source table's own key, and lists them with their defaults in
// Layout::unproven_key. In a delete event, such a column may hold its default and not its true value. Both keys must
// have been decided.
void FindUnprovenKey(Layout& layout, const RecordProbe& probe);

}  // namespace meltrun::ingest
