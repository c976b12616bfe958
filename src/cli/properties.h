#pragma once

#include "iceberg/metadata.h"

namespace meltrun::cli {

// Like format-version, it stands for a part of the metadata and is not stored as a property.
inline constexpr const char* kSortOrderProperty = "sort-order";

// Throws now for a value that would fail some later commit or optimize.
void RequireValidProperties(const Properties& properties);

// The same for the policies that `changed` properties belong to, as a whole and against the table's columns.
void RequireValidPolicies(const iceberg::TableMetadata& table, const Properties& changed,
                          const std::vector<std::string>& removed);

}  // namespace meltrun::cli
