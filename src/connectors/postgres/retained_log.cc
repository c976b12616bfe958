#include "connectors/postgres/retained_log.h"

namespace meltrun::ingest::postgres {

std::optional<RetainedLog> RetainedLog::Of(Database& database, const std::string& slot,
                                           std::optional<int64_t> given_limit_bytes) {
  const std::optional<Slot> found = database.FindSlot(slot);
  if (!found || found->is_lost) return std::nullopt;
  const std::optional<int64_t> servers = database.SlotBytesMax();
  const bool is_servers = servers && *servers <= given_limit_bytes.value_or(INT64_MAX);
  return RetainedLog{std::max<int64_t>(0, database.Now().lsn - found->retained_from),
                     is_servers ? *servers : given_limit_bytes.value_or(kUsualLimitBytes), is_servers};
}

std::optional<std::string> RetainedLog::Warning(const std::string& slot) const {
  if (bytes < limit_bytes / 4 * 3) return std::nullopt;
  return fmt::format(
      "the slot {} makes the source keep {} of its log, and {}. The usual causes are a pipeline that is "
      "paused or behind, and a transaction that stays open in the source",
      slot, FormatBytes(bytes),
      is_servers_limit ? fmt::format("at {} the server gives it up, after which every table must be copied again",
                                     FormatBytes(limit_bytes))
                       : fmt::format("its --slot-limit is {}. The server would keep more until its disk is full",
                                     FormatBytes(limit_bytes)));
}

}  // namespace meltrun::ingest::postgres
