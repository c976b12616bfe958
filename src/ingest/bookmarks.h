#pragma once

#include <string>
#include <vector>

#include "table/commit/positions.h"

namespace meltrun::ingest {

// One table's positions, as one process moves them on.
//
// What another process has stored counts only from when a stream is taken up. So if both read it, the commit of the
// slower starts from a position that the table has left, and is refused.
class Bookmarks {
 public:
  // With `starts_over`, the table counts as having no positions until its next commit.
  explicit Bookmarks(table::Table& table, bool starts_over = false) : starts_over_(starts_over) {
    Refresh(table);
    stored_ = latest_;
  }

  // It moves the table on if cleaning has taken the positions of its version.
  void Refresh(table::Table& table);
  void TakeUp(const std::string& stream);
  const table::Positions& latest() const { return latest_; }

  // Whether the table has any position in `stream`.
  bool Has(const std::string& stream) const;
  // Null if there is none.
  const Json& Stored(const std::string& key) const;
  // For the next commit. Null removes it.
  void Reach(const std::string& key, const Json& position);
  const table::Positions& reached() const { return reached_; }

  std::vector<table::Advance> Advances() const;
  void NoteCommitted();

 private:
  bool starts_over_;
  table::Positions latest_;
  table::Positions stored_;
  table::Positions reached_;  // Only those that differ from the stored ones.
};

}  // namespace meltrun::ingest
