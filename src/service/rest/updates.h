#pragma once

#include "iceberg/metadata.h"

// Applies the requests of Iceberg's REST protocol to table metadata. A malformed request throws a usage error, and an
// outdated one ErrorKind::kOvertaken. Java's clients and tests recognize some messages by their first words.
namespace meltrun::service {

// Throws unless `table` meets a commit's requirements. `table` is null if it does not exist yet.
void CheckRequirements(const Json& requirements, const iceberg::TableMetadata* table);
// Returns the metadata after a commit's updates. `table` is null if it does not exist yet.
iceberg::TableMetadata Updated(const iceberg::TableMetadata* table, const Json& updates, int64_t now_ms);

// Translates a request to create a table at `location` into the updates that build it.
Json UpdatesToCreate(const Json& request, const std::string& location);

}  // namespace meltrun::service
