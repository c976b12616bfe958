#pragma once

#include <functional>

#include "optimize/policy.h"
#include "table/sort/row_order.h"
#include "table/table.h"

// A table as commands and the API tell of it.
namespace meltrun::service {

// Told of a property that makes no sense. Another engine may have set it, and the table must still be shown.
using Notify = std::function<void(const std::string&)>;

optimize::Policy PolicyOrDefault(const iceberg::TableMetadata& table, const Notify& notify);
std::optional<table::RowOrder> StandingOrderOf(const iceberg::TableMetadata& table, const optimize::Policy& policy,
                                               const Notify& notify);

Json FactsOf(const table::Table& table);
// Its health, its order and what optimizing has done.
Json ConditionOf(const table::Table& table, const Notify& notify);
// Its properties, without those in which meltrun keeps its state.
Properties SettingsOf(const iceberg::TableMetadata& table);
Json ColumnsOf(const iceberg::TableMetadata& table);
// Oldest first.
Json SnapshotsOf(const iceberg::TableMetadata& table);
// The files of each, those with the most first.
Json PartitionsOf(const table::Table& table);

}  // namespace meltrun::service
