#pragma once

#include "base/clock.h"
#include "cost/prices.h"

namespace meltrun::cost {

// What some tables' commits cost at any freshness, judging by one measured period. Advice and budgets both use it.
//
// A commit costs about the same however many rows it has. The wait for it starts with the first record after the last
// commit, so the time between commits is the freshness and a gap.
struct CommitCost {
  double usd_per_round = 0;  // A round commits each table that has changes.
  Millis gap{};

  double PerMonth(Millis freshness) const {
    return usd_per_round * kMonthMs / static_cast<double>(std::max(Millis(1), freshness + gap).count());
  }

  // The shortest freshness from `least` to `most` that costs at most `usd_per_month`. It is `most` if none does.
  Millis FreshnessWithin(double usd_per_month, Millis least, Millis most) const {
    if (PerMonth(least) <= usd_per_month) return least;
    if (PerMonth(most) >= usd_per_month) return most;
    return Millis(static_cast<int64_t>(std::ceil(usd_per_round * kMonthMs / usd_per_month))) - gap;
  }
};

}  // namespace meltrun::cost
