#pragma once

#include "base/json.h"
#include "cost/ledger.h"
#include "cost/prices.h"

namespace meltrun::cost {

// Returns the report that `meltrun cost --json` prints: the bill, advice, the prices, and the cost over time. The
// billed period ends at `until_ms`.
Json ReportOf(const std::vector<LedgerEntry>& entries, const Prices& prices, int64_t until_ms);

// Returns an object with a member for each counter.
Json ToJson(const Usage& usage);

}  // namespace meltrun::cost
