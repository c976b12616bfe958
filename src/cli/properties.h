#pragma once

#include "iceberg/metadata.h"

namespace meltrun::cli {

// Users set this like a property, but as with format-version it changes a part of the metadata and is not stored.
inline constexpr const char* kSortOrderProperty = "sort-order";

// Throws for a table property whose value would make a later commit or optimization fail.
void RequireValidProperties(const Properties& properties);

// Throws if a policy that the `changed` or `removed` properties belong to is invalid as a whole, or does not fit the
// table's columns. `table` has the changes already.
void RequireValidPolicies(const iceberg::TableMetadata& table, const Properties& changed,
                          const std::vector<std::string>& removed);

}  // namespace meltrun::cli
