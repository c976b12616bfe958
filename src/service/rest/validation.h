#pragma once

#include "iceberg/metadata.h"
#include "iceberg/sort_order.h"

// The checks that the REST catalog makes before it stores a client's metadata. Each Require throws a usage error.
namespace meltrun::service {

// Checks a schema's fields, and returns its highest field id.
int RequireValid(const iceberg::Schema& schema, int format_version);
// Checks that the table's current schema, partition spec and sort order exist, and fit each other.
void RequireConsistent(const iceberg::TableMetadata& table);

// Whether `location` is inside `warehouse`, and is not one of meltrun's own places there: the cache or the catalog.
bool IsInWarehouse(const std::string& location, const std::string& warehouse);
void RequireInWarehouse(const std::string& location, const std::string& warehouse);
// Checks every location that `next` names and `base` does not.
void RequireInWarehouse(const iceberg::TableMetadata& next, const iceberg::TableMetadata& base,
                        const std::string& warehouse);

}  // namespace meltrun::service
