#pragma once

#include "cost/statement.h"

namespace meltrun::cost {

// One recommended change that would lower costs, with its estimated saving.
struct Advice {
  std::string id;        // The rule that gave the advice, like "freshness".
  std::string subject;   // A pipeline or a table.
  std::string evidence;  // What was measured, in words.
  std::string setting;   // The name of the setting to change.
  std::string change;    // What to do, in words.
  // The setting's present value and the one to give it, as users type them. Each is empty if there is no one value.
  std::string from;
  std::string to;
  // The fields below say what the change would have saved in the measured period.
  std::string unit;  // The unit of `saved`: the name of a counter, or "stored_bytes".
  int64_t saved = 0;
  double share = 0;  // `saved` as a fraction of what was used.
  double usd_per_month = 0;
};

// Returns advice, largest saving first. Each pipeline is judged by its last day of entries under its latest settings. A
// pipeline is skipped if it last ran over a week before `until_ms`, or if all of its tables have been dropped.
std::vector<Advice> Advise(std::span<const LedgerEntry> entries, const Prices& prices, int64_t until_ms = 0);

}  // namespace meltrun::cost
