#pragma once

#include <string>
#include <vector>

#include "base/meter.h"
#include "table/gc/footprint.h"

// The ledger: the Iceberg table meltrun.ledger, which records the resources that each account has used over time.
namespace meltrun::cost {

inline constexpr int64_t kHourMs = 3'600'000;
inline constexpr int64_t kDayMs = 24 * kHourMs;
// The period that a cost report covers by default.
inline constexpr int64_t kUsualPeriodMs = 30 * kDayMs;
// The longest that a running process waits between writes to the ledger.
inline constexpr int64_t kWritePauseMsMax = 15 * 60'000;

// The Account::kind of an entry that records a table's stored bytes (its footprint) as of the entry's end.
inline constexpr const char* kStorage = "storage";

// The settings of a pipeline that cost advice depends on.
struct Settings {
  // Whether the pipeline runs continuously. For work other than a pipeline: whether any pipeline in its process does.
  bool follows = false;
  int64_t freshness_ms = 0;
  std::string brokers;
  std::vector<std::string> topics;  // Topic names or patterns.
  std::string rack;                 // Kafka's client.rack.
  std::string process;              // Equal for continuous pipelines that share a process.
  std::string digest;               // A hash of the other settings that advice can recommend changing.

  auto operator<=>(const Settings&) const = default;
};

// One row of the ledger: what one account used in one period.
struct LedgerEntry {
  int64_t start_ms = 0;
  int64_t end_ms = 0;
  Account account;
  std::string owner;  // A pipeline's owner or a query's client, by which reports group costs.
  Settings settings;
  int64_t running_ms = 0;  // How long a pipeline ran. Set only on its entry without a table.
  Usage usage;
  table::Footprint footprint;  // Set only on entries of the kind kStorage.
};

// Commits `entries`, which must not be empty, to the ledger, creating it if needed. Returns the ledger's new version.
catalog::TableVersion AppendToLedger(const table::Environment& environment, const std::vector<LedgerEntry>& entries);

// Returns the `entries` that end after `from_ms`, preceded by a storage entry for each table's footprint at that time.
// `entries` must be oldest first.
std::vector<LedgerEntry> EntriesFrom(std::vector<LedgerEntry> entries, int64_t from_ms);

// Reads the entries that start before `until_ms`, and returns them as EntriesFrom does. To bound memory, each account's
// entries are merged by the hour, or by the day if they are over two days older than `until_ms`. The last footprint of
// a table that has since been dropped is empty.
std::vector<LedgerEntry> ReadLedger(const table::Table& ledger, int64_t from_ms, int64_t until_ms);

}  // namespace meltrun::cost
