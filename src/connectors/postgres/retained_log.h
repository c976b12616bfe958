#pragma once

#include "base/units.h"
#include "connectors/postgres/database.h"

namespace meltrun::ingest::postgres {

// How much of the server's log a slot keeps, and how much it may.
struct RetainedLog {
  // The limit if neither the server nor the user has one.
  static constexpr int64_t kUsualLimitBytes = 16 * kGiB;

  int64_t bytes = 0;
  int64_t limit_bytes = 0;
  bool is_servers_limit = false;  // Whether the server gives the slot up at the limit.

  // Nothing if the slot is gone or lost. `given_limit_bytes` is the value of --slot-limit.
  static std::optional<RetainedLog> Of(Database& database, const std::string& slot,
                                       std::optional<int64_t> given_limit_bytes);

  // Nothing unless the slot is near its limit, or past it.
  std::optional<std::string> Warning(const std::string& slot) const;
};

}  // namespace meltrun::ingest::postgres
