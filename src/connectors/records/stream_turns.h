#pragma once

#include "pipeline/position_tracker.h"

namespace meltrun::ingest {

// When a table took the records of a stream, relative to its other streams. A table's turn counts up from 0 whenever it
// goes on to another file. All of its topics take their turns together, since messages have times. A table with a key
// stores the first and the last turn of each stream in its position, from which a replay tells which of two changes is
// the newer.
struct StreamTurns {
  int64_t first = 0;
  int64_t last = 0;

  static StreamTurns In(const Json& position);
};

// Counts the turns of one table.
class TurnCounter {
 public:
  // Adds the turns to `position`, which is to replace `before` under `key`.
  void Stamp(const PositionTracker& positions, const std::string& key, const Json& before, Json& position);

 private:
  std::optional<int64_t> turn_;
  std::string holder_;  // Whose turn it is: the key of a file, or "" for the topics.
};

}  // namespace meltrun::ingest
