#pragma once

#include <string>

#include "iceberg/metadata.h"

namespace meltrun::iceberg {

// A snapshot, and the schema to read it with: the table's current schema for the head of a branch, and otherwise the
// schema that the snapshot was written with.
struct TableView {
  const Snapshot* snapshot = nullptr;  // Null if the table has no snapshot yet.
  const Schema* schema = nullptr;
};

// Returns the current snapshot with the current schema.
TableView ViewOfPresent(const TableMetadata& table);
// These select a snapshot by id, by time, or by the name of a branch or tag. They throw if there is no such snapshot.
TableView ViewOfSnapshot(const TableMetadata& table, int64_t snapshot_id);
TableView ViewAsOf(const TableMetadata& table, int64_t timestamp_ms);
TableView ViewOfRef(const TableMetadata& table, const std::string& name);

}  // namespace meltrun::iceberg
