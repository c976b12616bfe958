#pragma once

#include "connectors/mirror/source_table.h"

namespace meltrun::ingest::mirror {

// Returns a source that reads the current rows of `table` as rows of type `row`, for a CopyPlan with `has_final_rows`.
// A column that the table lacks after `renames` gets its initial default. This is how a table gets a new column whose
// default its metadata cannot hold.
std::shared_ptr<SourceTable> SourceOfStoredRows(const table::Table& table, const iceberg::Type& row,
                                                const table::Renames& renames);

}  // namespace meltrun::ingest::mirror
