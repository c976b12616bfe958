#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/properties.h"

namespace meltrun::ingest {

// The full name of the table that a change event comes from. A part is empty if the event does not say it.
struct SourceName {
  std::string server;  // Debezium's topic prefix.
  std::string database;
  std::string schema;
  std::string table;

  // Whether the names differ in a part that neither leaves empty.
  bool Differs(const SourceName& other) const;
  std::string ToString() const;
};

// What a keyed table remembers of the source table whose change events feed it. It is kept in a table property, so that
// a change of the source's name, key or columns is noticed after a restart too.
struct SourceHistory {
  static constexpr const char* kProperty = "meltrun.source";

  // A column that the events no longer have. The table keeps it, as it may only have been renamed.
  struct FormerColumn {
    std::string name;
    int64_t left_ms = -1;    // The time of the first event without the column.
    std::string renamed_to;  // The column that took its place in that event, if one did.
  };

  SourceName name;
  bool is_merged = false;        // Whether other source tables have fed the table too.
  std::string topic;             // The topic of the events. Empty if they come from files.
  bool has_documents = false;    // Whether the source is a MongoDB collection.
  std::vector<std::string> key;  // The source table's key, as message keys show it. Empty if unknown.

  std::vector<std::string> columns;        // The columns of the events' latest schema.
  int64_t columns_ms = -1;                 // The time of the first event that was read with that schema.
  std::string columns_stream;              // The file or partition of that event.
  bool are_columns_stored = false;         // Whether `columns` was loaded from the table, and not found in this run.
  std::vector<std::string> added_columns;  // The names in `columns` that the first schema lacked.
  std::vector<FormerColumn> former_columns;

  // Loads the history from a table's properties. With partial updates each stream has a history of its own, under its
  // `owner`. Otherwise `owner` is empty.
  static SourceHistory In(const Properties& properties, const std::string& owner);
  // Writes the history to a table's properties, but keeps the stored columns if another process has stored later ones.
  // Throws if another process has stored another source table, unless `may_merge` is set.
  void Store(Properties& properties, const std::string& owner, bool may_merge) const;
  // Removes `column` from the former columns of every owner. Call it when the column is dropped from the table.
  static void ForgetColumn(Properties& properties, const std::string& column);
};

// The error for events of the source table `second` that arrive at a table which holds the rows of `first`.
Error TwoSourceTables(const SourceName& first, const SourceName& second);

}  // namespace meltrun::ingest
