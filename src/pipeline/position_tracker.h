#pragma once

#include <string>
#include <vector>

#include "pipeline/pipelines_table.h"

namespace meltrun::ingest {

// Keeps track of one table's source positions: those that are stored, and those that the next commit will store. A
// position at the start of a QuietRange counts as stored at the range's end.
//
// A position that another process has stored counts only from when this process starts to read that stream. So if both
// read one stream, the commit of the slower starts from a position that the table has left, and is refused.
class PositionTracker {
 public:
  // `pipelines` must outlive this. With `starts_over`, the table counts as having no positions until its next commit.
  PositionTracker(table::Table& table, const PipelinesTable& pipelines, bool starts_over)
      : pipelines_(pipelines), starts_over_(starts_over) {
    Refresh(table);
    own_ = latest_;
  }

  // Reads `latest` from the table. It refreshes the table too if cleaning has removed the positions of its version.
  void Refresh(table::Table& table);
  // Says that this process starts to read `stream`, from the latest positions in it.
  void StartStream(const std::string& stream);
  // The table's positions as of the last Refresh or commit, whoever stored them.
  const table::Positions& latest() const { return latest_.positions; }

  // Whether the table has any position in `stream`.
  bool Has(const std::string& stream) const;
  // The stored position that this process goes on from, or null.
  const Json& Stored(const std::string& key) const;
  // Sets the position that the next commit stores. Null removes the position.
  void Advance(const std::string& key, const Json& position);
  // The positions that the next commit changes.
  const table::Positions& pending() const { return pending_; }

  // The pending positions and `more`, each with the one that the commit expects to find in the table.
  std::vector<table::Advance> Advances(table::Positions more = {}) const;
  // Advances that move nothing, and so only say which positions the table is expected to have.
  std::vector<table::Advance> Unmoved() const;
  void NoteCommitted();

  // Whether the pending positions can be stored as quiet ranges, as they can unless one is new or is removed.
  bool CanStoreAsQuiet() const;
  PipelinesTable::QuietUpdate QuietUpdateFor(const table::Table& table) const;
  void NoteStoredAsQuiet();

 private:
  // The positions as of one moment.
  struct Known {
    table::Positions positions;
    table::Positions in_table;  // What the table itself has, for the positions that a quiet range has moved on.
    QuietRanges ranges;         // With those that have no effect.
  };

  const Json& InTable(const std::string& key) const;

  const PipelinesTable& pipelines_;
  bool starts_over_;
  Known latest_;
  Known own_;  // What this process goes on from.
  table::Positions pending_;
};

}  // namespace meltrun::ingest
