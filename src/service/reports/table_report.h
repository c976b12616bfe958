#pragma once

#include <functional>

#include "optimize/policy.h"
#include "table/sort/row_order.h"
#include "table/table.h"

// Describes a table as JSON, for the commands and for the API.
namespace meltrun::service {

// Receives a notice about an invalid table property. Another engine may have set it, so the report goes on.
using Notify = std::function<void(const std::string&)>;

// The table's optimizing policy, or the default policy if its properties are invalid.
optimize::Policy PolicyOrDefault(const iceberg::TableMetadata& table, const Notify& notify);
// The order in which the optimizer keeps the table's rows, if it has a valid one.
std::optional<table::RowOrder> StandingOrderOf(const iceberg::TableMetadata& table, const optimize::Policy& policy,
                                               const Notify& notify);

// The table's location, key, layout and current snapshot, with its counts of files, bytes and rows.
Json FactsOf(const table::Table& table);
// The table's health, clustering, write amplification and history of optimizing.
Json ConditionOf(const table::Table& table, const Notify& notify);
// The table's properties, without those in which meltrun keeps its state.
Properties SettingsOf(const iceberg::TableMetadata& table);
Json ColumnsOf(const iceberg::TableMetadata& table);
// The counts of files, bytes and rows in each partition, starting with the one that has the most data files.
Json PartitionsOf(const table::Table& table);

}  // namespace meltrun::service
