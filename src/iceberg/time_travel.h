#pragma once

#include <string>

#include "iceberg/metadata.h"

namespace meltrun::iceberg {

// A snapshot, and the columns it is read with: its own if it is a point in the past, and today's if it heads a branch.
struct TableView {
  const Snapshot* snapshot = nullptr;  // Null for a table that has none yet.
  const Schema* schema = nullptr;
};

// The last three throw, saying what there is, if the table has no such snapshot.
TableView ViewOfPresent(const TableMetadata& table);
TableView ViewOfSnapshot(const TableMetadata& table, int64_t snapshot_id);
TableView ViewAsOf(const TableMetadata& table, int64_t timestamp_ms);
TableView ViewOfRef(const TableMetadata& table, const std::string& name);

}  // namespace meltrun::iceberg
