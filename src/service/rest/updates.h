#pragma once

#include "base/error.h"
#include "iceberg/metadata.h"
#include "iceberg/view_metadata.h"

// Applies the requests of Iceberg's REST protocol to the metadata of tables and views. A malformed request throws a
// usage error, and an outdated one ErrorKind::kOvertaken. Java's clients and tests recognize some messages by their
// first words.
namespace meltrun::service {

// How often a commit is applied again when another has landed first, and the error after that.
inline constexpr int kCommitAttemptsMax = 20;
inline Error CommitsKeptLanding() {
  return Error("Cannot commit: other commits kept landing first", "", ErrorKind::kOvertaken);
}

// Throws unless `table` meets a commit's requirements. `table` is null if it does not exist yet.
void CheckRequirements(const Json& requirements, const iceberg::TableMetadata* table);
// Returns the metadata after a commit's updates. `table` is null if it does not exist yet.
iceberg::TableMetadata Updated(const iceberg::TableMetadata* table, const Json& updates, int64_t now_ms);

// Translates a request to create a table at `location` into the updates that build it.
Json UpdatesToCreate(const Json& request, const std::string& location);

// The same three for a view. One that does not exist yet has a UUID and nothing else.
void CheckRequirements(const Json& requirements, const iceberg::ViewMetadata& view);
iceberg::ViewMetadata Updated(const iceberg::ViewMetadata& view, const Json& updates, int64_t now_ms);
Json UpdatesToCreateView(const Json& request, const std::string& location);

}  // namespace meltrun::service
