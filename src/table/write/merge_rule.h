#pragma once

#include <string>
#include <vector>

namespace meltrun::table {

inline constexpr const char* kDeletedAtColumn = "_deleted_at";
inline constexpr const char* kValidFromColumn = "_valid_from";
inline constexpr const char* kValidToColumn = "_valid_to";

// How changes are applied to a table with a key. By default the last change of a key wins, and a deleted row is gone.
struct MergeRule {
  enum class Mode {
    kUpsert,
    kSoftDelete,  // A deleted row stays, with kDeletedAtColumn set.
    kHistory,     // Each version of a key has a row, with kValidFromColumn and kValidToColumn.
  };

  Mode mode = Mode::kUpsert;
  std::string version_column;  // If this is set, the change with the highest value in it wins.
  // Whether the changes come from a database's log, which has each once and gives those of a transaction one time.
  bool is_from_log = false;
  std::vector<std::string> metadata_columns;  // A difference in these alone makes no new version of a row.

  bool is_default() const { return mode == Mode::kUpsert && version_column.empty(); }
  bool keeps_old_rows() const { return mode != Mode::kUpsert; }
  bool keeps_periods() const { return mode == Mode::kHistory; }
  // If old rows are kept: the column that is null in current rows, and the one in which changes bring their times.
  const char* end_column() const { return mode == Mode::kHistory ? kValidToColumn : kDeletedAtColumn; }
  const char* time_column() const { return mode == Mode::kHistory ? kValidFromColumn : kDeletedAtColumn; }

  // The columns that identify a row of the table. In a history, a key's current row is the one whose end is null.
  std::vector<std::string> RowKey(std::vector<std::string> key) const {
    if (mode == Mode::kHistory && !key.empty()) key.emplace_back(kValidToColumn);
    return key;
  }
};

}  // namespace meltrun::table
