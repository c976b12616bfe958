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

  // Whether some part that both have differs.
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
    int64_t left_ms = -1;    // The time of the first event without it.
    std::string renamed_to;  // The column that took its place in that event, if one did.
  };

  SourceName name;
  bool is_merged = false;  // Whether other source tables have fed the table too.
  std::string topic;       // Of its events. Empty for files.
  bool has_documents = false;
  std::vector<std::string> key;

  std::vector<std::string> columns;        // Of the latest schema that the events have had.
  int64_t columns_ms = -1;                 // The time of the first event that was seen with those.
  std::string columns_stream;              // The file or partition of that event.
  bool are_columns_stored = false;         // Whether they were loaded from the table, and not seen in this run.
  std::vector<std::string> added_columns;  // Those of `columns` that the first schema lacked.
  std::vector<FormerColumn> former_columns;

  // With partial updates each stream has a history of its own, under its `owner`. Otherwise that is empty.
  static SourceHistory In(const Properties& properties, const std::string& owner);
  // Keeps the stored columns if another process has seen later ones. Throws if another process has stored another
  // source table, unless sources `may_merge`.
  void Store(Properties& properties, const std::string& owner, bool may_merge) const;
  // After a column was dropped from the table.
  static void ForgetColumn(Properties& properties, const std::string& column);
};

Error TwoSourceTables(const SourceName& first, const SourceName& second);

}  // namespace meltrun::ingest
