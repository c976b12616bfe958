#pragma once

#include "catalog/catalog.h"

// A table's next version, as the bodies of the REST protocol's requests.
namespace meltrun::catalog {

// Has no snapshot, and leaves the location to the server.
Json CreateRequest(const TableName& name, const iceberg::TableMetadata& table);
// What turns `base` into `next`, on condition that nothing the change may depend on has moved.
Json CommitRequest(const iceberg::TableMetadata& base, const iceberg::TableMetadata& next);

}  // namespace meltrun::catalog
