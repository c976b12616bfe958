#pragma once

#include <duckdb.hpp>

namespace meltrun::sql {

// Registers the SQL functions hll_union_agg and hll_sketch_estimate, which work on HyperLogLog sketches as Spark's do.
void RegisterSketchFunctions(duckdb::DatabaseInstance& database);

}  // namespace meltrun::sql
