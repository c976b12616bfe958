#pragma once

#include "table/commit/positions.h"

namespace meltrun::ingest {

// Says that a table whose stored position is `from` had nothing in that stream up to `to`, so that it may go on from
// there. Once the table stores any other position, the range has no effect. So no commit or rollback can make it false.
struct QuietRange {
  Json from;
  Json to;

  bool operator==(const QuietRange&) const = default;
};
using QuietRanges = std::map<std::string, QuietRange>;  // By the keys of the positions.

// A running process that has a pipeline's uncommitted rows, and where other machines can reach it.
struct WriterAddress {
  std::string pipeline;
  std::string id;       // Random, and new for each process.
  std::string url;      // Of its server.
  std::string machine;  // If only one machine can reach that URL, this is its host name. Otherwise it is empty.
  int64_t since_ms = 0;
};

// The table meltrun.pipelines, which holds what would otherwise take a commit to each of a pipeline's tables: their
// quiet ranges, and the addresses of the processes that write them. It has no rows. Its entries are stored as its
// positions, which gives them a fence in every kind of catalog.
class PipelinesTable {
 public:
  // The new quiet ranges of one table.
  struct QuietUpdate {
    const table::Table* table;
    QuietRanges ranges;
    QuietRanges before;  // What this process has known for those keys.
  };

  // Loads the table. If there is none, or this user may not load it, it counts as empty.
  explicit PipelinesTable(const table::Environment& environment) : environment_(environment) { Refresh(); }
  void Refresh();

  bool HasQuietRanges() const;
  QuietRanges QuietRangesOf(const table::Table& table) const;
  // `stored`, which are the positions of `table`, each moved to the end of its quiet range if it has one.
  table::Positions Extended(const table::Table& table, table::Positions stored) const;
  // Throws ErrorKind::kOvertaken, and stores nothing, if another process has changed one of these ranges.
  void StoreQuietRanges(const std::string& pipeline, const std::vector<QuietUpdate>& updates);

  std::vector<WriterAddress> Writers() const;
  // Adds some addresses, and removes those with the ids `gone`.
  void ChangeWriters(const std::vector<WriterAddress>& added, const std::vector<std::string>& gone);

  // Removes all that a pipeline has stored.
  void Forget(const std::string& pipeline);

 private:
  // Commits what `edit` makes of the entries, and creates the table if need be. It calls `edit` for each attempt.
  void Edit(const std::function<void(table::Positions&)>& edit);
  void Create();

  const table::Environment& environment_;
  std::unique_ptr<table::Table> table_;
  table::Positions entries_;
};

// Whether an error of PipelinesTable is one that trying again will not get past, such as a missing right.
bool IsPermanent(const Error& error);

}  // namespace meltrun::ingest
