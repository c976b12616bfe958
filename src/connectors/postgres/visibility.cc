#include "connectors/postgres/visibility.h"

#include <absl/strings/str_split.h>

namespace meltrun::ingest::postgres {

// The text is "xmin:xmax:running,running". Ids wrap around, so one is below xmax if it is within 2^31 before it.
std::function<bool(const mirror::Transaction&)> SeenBySnapshot(const std::string& snapshot) {
  const std::vector<std::string> ids = absl::StrSplit(snapshot, absl::ByAnyChar(":,"), absl::SkipEmpty());
  const auto low_bits = [](const std::string& id) { return static_cast<uint32_t>(std::stoull(id)); };
  return [xmax = low_bits(ids.at(1)),
          running = std::set(std::from_range, ids | std::views::drop(2) | std::views::transform(low_bits))](
             const mirror::Transaction& transaction) {
    const auto id = static_cast<uint32_t>(transaction.id);
    return static_cast<int32_t>(id - xmax) < 0 && !running.contains(id);
  };
}

std::function<bool(const mirror::Transaction&)> CommitsBefore(Lsn lsn) {
  return [lsn](const mirror::Transaction& transaction) { return transaction.commit < lsn; };
}

std::function<bool(const mirror::Transaction&)> SeenNow(Database& database) {
  return database.is_standby() ? CommitsBefore(database.Now().lsn)
                               : SeenBySnapshot(database.QueryJson("SELECT to_json(pg_current_snapshot())"));
}

WriterBarrier::WriterBarrier(const TableDefinition& table) : oids_(std::to_string(table.oid)) {
  for (const TableDefinition::Partition& partition : table.partitions) oids_ += fmt::format(",{}", partition.oid);
}

// A transaction keeps its locks until it is visible to all.
bool WriterBarrier::IsPassed(Database& database) {
  if (database.is_standby()) {
    if (!next_xid_) next_xid_ = database.Now().next_xid;
    return database.QueryJson("SELECT pg_snapshot_xmin(pg_current_snapshot())::text::bigint") >= *next_xid_;
  }
  if (open_ && open_->empty()) return true;
  const std::set<std::string> now =
      database.QueryJson(R"(SELECT coalesce(json_agg(virtualtransaction), '[]') FROM pg_locks
      WHERE relation = ANY ($1) AND granted AND mode !~ '^(AccessShare|RowShare|ShareUpdateExclusive|Share)Lock'
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))",
                         {"{" + oids_ + "}"});
  if (!open_) open_ = now;
  std::erase_if(*open_, [&](const std::string& id) { return !now.contains(id); });
  return open_->empty();
}

bool LosesNewlyPublishedTables(Database& database) {
  const std::map<int, int> first_fixed = {{13, 21}, {14, 18}, {15, 13}, {16, 9}, {17, 5}};
  const auto fixed = first_fixed.find(database.version());
  return fixed != first_fixed.end() && database.connection().server_version() % 10'000 < fixed->second;
}

}  // namespace meltrun::ingest::postgres
