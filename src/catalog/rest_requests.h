#pragma once

#include "catalog/catalog.h"

// Builds the bodies of the REST protocol's requests from a table's metadata.
namespace meltrun::catalog {

// The request to create `table`. It includes no snapshot, and leaves the location to the server.
Json CreateRequest(const TableName& name, const iceberg::TableMetadata& table);
// The request that turns `base` into `next`, on condition that nothing the change may depend on has changed.
Json CommitRequest(const iceberg::TableMetadata& base, const iceberg::TableMetadata& next);

}  // namespace meltrun::catalog
