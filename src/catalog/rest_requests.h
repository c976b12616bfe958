#pragma once

#include "catalog/catalog.h"

// Builds the bodies of the REST protocol's requests from the metadata of a table or a view.
namespace meltrun::catalog {

// The request to create `table`. It includes no snapshot, and leaves the location to the server.
Json CreateRequest(const TableName& name, const iceberg::TableMetadata& table);
// The request that turns `base` into `next`, on condition that nothing the change may depend on has changed.
Json CommitRequest(const iceberg::TableMetadata& base, const iceberg::TableMetadata& next);

// The request to create `view` with its current version. It leaves the location to the server.
Json CreateRequest(const TableName& name, const iceberg::ViewMetadata& view);
// The request that gives the view `base` the current version and the properties of `next`.
Json CommitRequest(const iceberg::ViewMetadata& base, const iceberg::ViewMetadata& next);

}  // namespace meltrun::catalog
