#pragma once

#include "connectors/mirror/source_table.h"
#include "connectors/postgres/read_sessions.h"
#include "connectors/postgres/scope.h"
#include "connectors/postgres/values.h"

namespace meltrun::ingest::postgres {

// What the reads of one copy, and the stream beside them, find out about the table's values. Thread-safe.
class Findings {
 public:
  // Gives `states` all the ColumnState::ends that have been found so far, and takes theirs. Throws UnfitValue if two
  // keys would merge.
  void ShareEnds(ColumnStates& states);
  std::map<std::string, int> ends() const;

  // Asks for other scales of some decimal columns, which takes another copy.
  void WantScales(const std::map<std::string, int>& scales);
  std::map<std::string, int> wanted_scales() const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, int> ends_;
  std::map<std::string, int> wanted_scales_;
};

// Returns the source's table as `mapping` describes it, with rows of type `input`. Its calls throw mirror::Interrupted
// for as long as the table has other columns. With `is_fit_thorough`, the scales of decimals are chosen by all rows
// even of a large table.
std::shared_ptr<mirror::SourceTable> OpenSourceTable(std::shared_ptr<ReadSessions> sessions, TableMapping mapping,
                                                     iceberg::Type input, std::shared_ptr<Findings> findings,
                                                     bool is_fit_thorough = false);

}  // namespace meltrun::ingest::postgres
