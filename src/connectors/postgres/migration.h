#pragma once

#include "connectors/postgres/column_history.h"
#include "connectors/postgres/notes.h"
#include "connectors/postgres/scope.h"

// Decides what DDL on a source table means for its mirror's rows.
namespace meltrun::ingest::postgres {

// A hash of all that decides which rows of the source table pass the route's filters, and what is computed from
// them. Empty if the mirror has all rows as they are.
std::string FilterHashOf(const TransformOptions& transforms, const TableMapping& mapping);

// The mask of each masked column, by its name. That of a hash includes its key's fingerprint.
Properties RulesOf(const TransformOptions& transforms, const TableMapping& mapping);

// A row type after `renames`.
iceberg::Type WithNewNames(iceberg::Type row, const table::Renames& renames);

// Returns why rows of type `had`, from the table as it was `before`, cannot become rows of `now`. `had` has the present
// names, and `history` has been told of the step from `before` to `now`.
std::optional<std::string> WhyColumnsNeedCopy(const TableDefinition& before, const iceberg::Type& had,
                                              const TableMapping& now, const ColumnHistory& history);

// The newly added columns of a mirror that have a value in its older rows.
class InitialDefaults {
 public:
  // `values` are as the source prints them, by column name. Throws UnfitValue if a column cannot hold its value.
  InitialDefaults(const TableDefinition& definition, const iceberg::Type& row,
                  const std::map<std::string, std::string>& values);

  // Whether a table of that format version can say in its metadata what those values are.
  bool FitIn(int format_version) const { return defaults_.empty() || (format_version >= 3 && are_simple_); }
  // Gives the columns of `row` their Iceberg initial defaults.
  iceberg::Type AddedTo(iceberg::Type row) const;

 private:
  std::map<std::string, Json> defaults_;
  bool are_simple_ = true;  // Other engines take no default for a list, and JSON has no NaN.
};

}  // namespace meltrun::ingest::postgres
