#pragma once

#include <string>
#include <vector>

#include "table/commit/positions.h"

namespace meltrun::ingest {

// Keeps track of one table's source positions: those that are stored, and those that the next commit will store.
//
// A position that another process has stored counts only from when this process starts to read that stream. So if both
// read one stream, the commit of the slower starts from a position that the table has left, and is refused.
class PositionTracker {
 public:
  // With `starts_over`, the table counts as having no positions until its next commit.
  explicit PositionTracker(table::Table& table, bool starts_over = false) : starts_over_(starts_over) {
    Refresh(table);
    stored_ = latest_;
  }

  // Reads `latest` from the table. It refreshes the table too if cleaning has removed the positions of its version.
  void Refresh(table::Table& table);
  // Says that this process starts to read `stream`, from the latest positions in it.
  void StartStream(const std::string& stream);
  // The table's positions as of the last Refresh or commit, whoever stored them.
  const table::Positions& latest() const { return latest_; }

  // Whether the table has any position in `stream`.
  bool Has(const std::string& stream) const;
  // The stored position that this process goes on from, or null.
  const Json& Stored(const std::string& key) const;
  // Sets the position that the next commit stores. Null removes the position.
  void Advance(const std::string& key, const Json& position);
  // The positions that the next commit changes.
  const table::Positions& pending() const { return pending_; }

  // The pending positions, each with the stored one that the commit expects to find.
  std::vector<table::Advance> Advances() const;
  void NoteCommitted();

 private:
  bool starts_over_;
  table::Positions latest_;
  table::Positions stored_;
  table::Positions pending_;
};

}  // namespace meltrun::ingest
