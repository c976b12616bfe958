#include "iceberg/time_travel.h"

#include <fmt/format.h>

#include <ranges>

#include "base/datetime.h"
#include "base/error.h"
#include "base/text.h"

namespace meltrun::iceberg {

TableView ViewOfPresent(const TableMetadata& table) { return {table.current_snapshot(), &table.schema()}; }

TableView ViewOfSnapshot(const TableMetadata& table, int64_t snapshot_id) {
  const Snapshot* snapshot = table.FindSnapshot(snapshot_id);
  if (snapshot == nullptr) {
    throw Error(fmt::format("the table has no snapshot {}", snapshot_id),
                "meltrun table snapshots lists those that have not expired.");
  }
  return {snapshot, &table.SchemaById(snapshot->schema_id.value_or(table.current_schema_id))};
}

TableView ViewAsOf(const TableMetadata& table, int64_t timestamp_ms) {
  for (const SnapshotLogEntry& entry : table.snapshot_log | std::views::reverse) {
    if (entry.timestamp_ms <= timestamp_ms) return ViewOfSnapshot(table, entry.snapshot_id);
  }
  throw Error(fmt::format("the table has no snapshot as old as {}", FormatInstant(timestamp_ms)),
              table.snapshot_log.empty()
                  ? "It has no history."
                  : fmt::format("Its history starts at {}.", FormatInstant(table.snapshot_log[0].timestamp_ms)));
}

TableView ViewOfRef(const TableMetadata& table, const std::string& name) {
  const auto ref = table.refs.find(name);
  if (ref == table.refs.end()) {
    throw Error(
        fmt::format("the table has no branch or tag \"{}\"", name),
        SuggestAmong(name, table.refs | std::views::keys | std::ranges::to<std::vector>(), "branches and tags"));
  }
  const TableView view = ViewOfSnapshot(table, ref->second.snapshot_id);
  return {view.snapshot, ref->second.type == "branch" ? &table.schema() : view.schema};
}

}  // namespace meltrun::iceberg
