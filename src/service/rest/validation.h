#pragma once

#include <fmt/format.h>

#include "base/error.h"
#include "iceberg/metadata.h"
#include "iceberg/sort_order.h"
#include "iceberg/view_metadata.h"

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
void RequireInWarehouse(const iceberg::ViewMetadata& next, const iceberg::ViewMetadata& base,
                        const std::string& warehouse);

// Returns what `read` makes of the metadata file that a client wants registered. `whose` is "a table's" or "a view's".
template <class Read>
auto ReadToRegister(const std::string& location, const std::string& warehouse, const char* whose, Read read) {
  RequireInWarehouse(location, warehouse);
  try {
    return read();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kOutage) throw;
    // The parser's own message would quote from whatever file that is.
    throw Error::Usage(fmt::format("{} is not {} metadata file", location, whose));
  }
}

}  // namespace meltrun::service
