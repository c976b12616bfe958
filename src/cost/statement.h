#pragma once

#include <map>
#include <span>

#include "cost/ledger.h"
#include "cost/prices.h"

namespace meltrun::cost {

// One line of a Statement: the usage and cost of a pipeline, an optimizer group, a query, a table or an owner.
struct Item {
  std::string owner;
  Settings settings;
  Usage usage;
  std::map<std::string, Usage> of_table;  // The part of `usage` that was for each table.
  int64_t running_ms = 0;
  table::Footprint footprint;  // The stored bytes at the end of the period.
  Bill bill;                   // The cost during the period.
  // For a pipeline, the cost of optimizing its tables. It is billed to the optimizer groups, so `bill` excludes it.
  double upkeep_usd = 0;
  double periods_per_month = 0;  // The factor that extrapolates `usage` to a month.
  Bill per_month;
};

// The ledger entries of a period, summed and priced.
struct Statement {
  using Items = std::map<std::string, Item>;

  // `entries` must be oldest first. The period ends at `until_ms`, or at the end of the last entry if that is later.
  static Statement Of(std::span<const LedgerEntry> entries, const Prices& prices, int64_t until_ms = 0);

  int64_t start_ms = 0;
  int64_t end_ms = 0;
  // The lines by Account::kind and then by name. The kind kStorage lists the tables that no pipeline has written.
  std::map<std::string, Items> of_kind;
  Items tables;   // Costs from `of_kind`, regrouped by table.
  Items clients;  // The queries' costs, regrouped by client.
  Items owners;   // The pipelines' costs, regrouped by owner.
  Item queries;   // The sum of all queries.
  Item total;
};

}  // namespace meltrun::cost
