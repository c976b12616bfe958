#pragma once

#include <deque>

#include "connectors/mirror/source_table.h"
#include "table/write/spilled.h"

namespace meltrun::ingest::mirror {

// The log's changes to a table that is being copied, from when they arrive until the copy applies them. Their rows wait
// in a Spill. Not thread-safe.
class ChangeQueue {
 public:
  struct Chunk {
    std::optional<table::SpilledChanges> changes;
    int64_t bytes = 0;
    std::vector<Transaction> transactions;
    std::vector<PartialUpdate> partial_updates;
    std::optional<Position> end;  // Set if the queue has all changes up to some position when it ends with this chunk.
  };

  explicit ChangeQueue(Spill& spill) : spill_(spill) {}

  void Add(StreamChanges changes);
  // Says that all changes up to `position` have been added.
  void Mark(const Position& position);
  // Removes the most chunks from the front that end at a position, and all of whose transactions pass `is_seen`.
  std::deque<Chunk> Take(const std::function<bool(const Transaction&)>& is_seen);

  const std::deque<Chunk>& chunks() const { return chunks_; }
  int64_t bytes() const { return bytes_; }

 private:
  Spill& spill_;
  std::deque<Chunk> chunks_;
  int64_t bytes_ = 0;
  Offset marked_ = 0;
};

}  // namespace meltrun::ingest::mirror
