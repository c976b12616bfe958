#pragma once

#include "connectors/mirror/change_queue.h"
#include "table/write/table_writer.h"
#include "transform/chain.h"

namespace meltrun::ingest::mirror {

// Prepares the log's changes to be applied on top of a copy's rows. Not thread-safe.
//
// Those rows were read at different times, and may be newer than a change. That does no harm if the change has all of
// its row's values: the later changes follow, and the last one wins. But a partial update takes its missing values from
// the stored row, which may be absent, or be a later row that has taken over the key. After such an update the row is
// read again by its key.
class Replay {
 public:
  Replay(Spill& spill, TransformChain transforms) : spill_(spill), transforms_(std::move(transforms)) {}

  // Whether the update's row would have to be read again. The copy's ranges have no row from `ranges_end` or later.
  bool IsUncertain(const PartialUpdate& update, Offset ranges_end) const;
  void Add(const ChangeQueue::Chunk& chunk, Offset ranges_end);
  // Whether some rows must be read again before the changes so far may be committed.
  bool needs_rows() const { return !wanted_.empty(); }
  // Reads those rows, and returns an offset that none of them is from or after. If it throws, it may be called again.
  Offset ReadWantedRows(SourceTable& source, const std::vector<std::string>& key);
  // Gives the changes so far to `writer`, which keeps at most `bytes_max` of them in memory.
  void MoveTo(table::TableWriter& writer, int64_t bytes_max);

  bool empty() const { return ready_.empty(); }
  int64_t bytes() const { return bytes_; }
  // How many rows the transforms have left out since this was last asked.
  int64_t TakeFiltered() { return std::exchange(filtered_, 0); }

 private:
  // The outcome of reading one row again.
  struct Reread {
    Offset end;
    bool exists;
  };

  void Keep(table::ChangeBatch batch);

  Spill& spill_;
  TransformChain transforms_;
  std::deque<table::SpilledChanges> ready_;
  int64_t bytes_ = 0;
  int64_t filtered_ = 0;
  std::set<KeyText> wanted_;
  std::map<KeyText, Reread> reread_;
  Offset reread_until_ = 0;
  Offset added_until_ = 0;
};

}  // namespace meltrun::ingest::mirror
