#pragma once

#include <string>
#include <vector>

namespace meltrun::table {

inline constexpr const char* kDeletedAtColumn = "_deleted_at";
inline constexpr const char* kValidFromColumn = "_valid_from";
inline constexpr const char* kValidToColumn = "_valid_to";
// When changes are appended, this column holds each one's operation, as Debezium writes it.
inline constexpr const char* kOperationColumn = "_op";
// A boolean column of old keys, which is never stored. It is true where the version may be a made-up 0 or 1, so that
// the true one is at least that.
inline constexpr const char* kLeastVersionColumn = "_is_least_version";

// How changes are applied to a table with a key. By default the last change of a key wins, and a deleted row is gone.
struct MergeRule {
  enum class Mode {
    kUpsert,
    kSoftDelete,  // A deleted row stays, with kDeletedAtColumn set.
    kHistory,     // Each version of a key has a row, with kValidFromColumn and kValidToColumn.
    // A mirror's `append`: a history with a row for every change, deletes too, and with kOperationColumn.
    kChangeLog,
  };

  Mode mode = Mode::kUpsert;
  std::string version_column;  // If this is set, the change with the highest value in it wins.
  // Whether the changes come from a database's log, which has each once and gives those of a transaction one time.
  bool is_from_log = false;
  std::vector<std::string> metadata_columns;  // A difference in these alone makes no new version of a row.

  bool is_default() const { return mode == Mode::kUpsert && version_column.empty(); }
  bool keeps_old_rows() const { return mode != Mode::kUpsert; }
  bool keeps_periods() const { return mode == Mode::kHistory || mode == Mode::kChangeLog; }
  bool keeps_every_change() const { return mode == Mode::kChangeLog; }
  // If old rows are kept: the column that is null in current rows, and the one in which changes bring their times.
  const char* end_column() const { return keeps_periods() ? kValidToColumn : kDeletedAtColumn; }
  const char* time_column() const { return keeps_periods() ? kValidFromColumn : kDeletedAtColumn; }
  // Whether the mode fills this column.
  bool Adds(std::string_view column) const {
    return (keeps_old_rows() && (column == time_column() || column == end_column())) ||
           (keeps_every_change() && column == kOperationColumn);
  }

  // The columns that identify a row of the table. In a history, a key's current row is the one whose end is null.
  std::vector<std::string> RowKey(std::vector<std::string> key) const {
    if (keeps_periods() && !key.empty()) key.emplace_back(kValidToColumn);
    return key;
  }
};

}  // namespace meltrun::table
