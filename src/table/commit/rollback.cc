#include "table/commit/rollback.h"

#include <fmt/ranges.h>

#include "iceberg/evolution.h"
#include "iceberg/time_travel.h"
#include "table/commit/positions.h"
#include "table/write/key_columns.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

// A key column that got its earlier field back stays in the key.
void RestoreKey(TableMetadata& table, Schema& restored) {
  const auto id_by_name = [&](int id) {
    const auto path = FindPath(table.schema().row, id);
    return path ? PathNamed(restored.row, path->name).field->id : id;
  };
  for (int& id : restored.identifier_ids) id = id_by_name(id);
  if (!table.properties.contains(kKeyProperty)) return;
  std::vector<int> ids = KeyPropertyIds(table);
  for (int& id : ids) id = id_by_name(id);
  table.properties[kKeyProperty] = fmt::to_string(fmt::join(ids, ","));
}

}  // namespace

Rollback PlanRollback(const Table& table, const Snapshot& snapshot) {
  if (snapshot.sequence_number < table.metadata().IntegerProperty(kRollbackFloorProperty, 0))
    throw Error("that snapshot holds values which have since been dropped or masked", "Choose a later one.");
  Rollback rollback{{.metadata = table.metadata()}};
  TableMetadata& next = rollback.change.metadata;
  next.refs["main"].snapshot_id = snapshot.id;
  Schema schema = next.schema();
  rollback.restored_columns = RestoreReplacedColumns(schema.row, ViewOfSnapshot(next, snapshot.id).schema->row);
  if (!rollback.restored_columns.empty()) {
    RestoreKey(next, schema);
    SetCurrentSchema(next, std::move(schema));
  }

  Positions then = PositionsAt(table, snapshot);
  if (!table.metadata().IsAncestor(snapshot.id)) return rollback;
  for (const auto& [source, position] : PositionsUnlessLost(table).value_or(Positions())) {
    if (then[source] != position) rollback.rewound.push_back({source, position, then[source]});
  }
  return rollback;
}

}  // namespace meltrun::table
