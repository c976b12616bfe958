#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "iceberg/metadata.h"

namespace meltrun::iceberg {

// One sort key: a transform of the column `source_id`, with its direction.
struct SortField {
  int source_id = kNoFieldId;
  Transform transform;
  bool descending = false;
  bool nulls_first = true;

  bool operator==(const SortField&) const = default;
};

using SortOrder = std::vector<SortField>;  // Empty means unsorted.

// Parses an order as users type it, like "region, day(ts) desc, id nulls last". Throws a usage error if it is invalid.
SortOrder ParseSortOrder(std::string_view text, const Type& row);
std::string ToString(const SortOrder& order, const Type& row);
// These convert to and from the "fields" array of a sort order in table metadata.
Json ToJson(const SortOrder& order);
SortOrder SortOrderFromJson(const Json& fields);

// Returns every sort order in the table's metadata, by id. Id 0 is the unsorted order.
std::map<int, SortOrder> SortOrders(const TableMetadata& table);
int DefaultSortOrderId(const TableMetadata& table);
// Returns the id of the table's sort order that equals `order`, or nullopt if there is none.
std::optional<int> FindSortOrder(const TableMetadata& table, const SortOrder& order);
// Adds `order` to the table and returns its id. If the table has an equal order already, returns that one's id.
int AddSortOrder(TableMetadata& table, const SortOrder& order);
void SetDefaultSortOrder(TableMetadata& table, const SortOrder& order);

}  // namespace meltrun::iceberg
