#pragma once

#include "base/clock.h"
#include "decode/block.h"
#include "table/commit/positions.h"

namespace meltrun::ingest {

// Where a pipeline's tables are in one stream.
struct Resumption {
  // The positions of the tables that want the stream, with null for a table that has none. Reading starts at the least.
  std::vector<Json> wanted;
  // Positions that do not decide where reading starts, but that Block::ReachOf will be asked about.
  std::vector<Json> others;
};

// What a Source can ask about the tables that its records go to.
class RecordSink {
 public:
  virtual ~RecordSink() = default;

  // Loads the tables' positions again, which another process may have moved.
  virtual void Refresh() = 0;
  // Says that `stream` is about to be read, and returns where the tables are in it. `topic` is empty for a file.
  virtual Resumption Resume(const std::string& stream, const std::string& topic) = 0;
  // Whether any route might take a message with these headers.
  virtual bool Wants(std::span<const Header> headers) const = 0;
  // One position for each stream that any table has a position in.
  virtual table::Positions Known() const = 0;
  // Whether a stream of that name is being read, or any table has a position in one.
  virtual bool Knows(const std::string& stream) const = 0;
  // Whether some table would hold a record twice if it were given twice, as a table without a key would.
  virtual bool Appends() const = 0;
  // The size of block to aim for. Each table pays a fixed price for each block, so with many tables blocks are larger.
  virtual size_t BlockBytes() const = 0;
};

// Gives blocks of undecoded records, from files or from a log of messages. A RecordFeed decodes and routes them.
class Source {
 public:
  virtual ~Source() = default;

  // Is called first. The source may keep `sink`, but must use it only within calls to the source.
  virtual void Open(RecordSink& /*sink*/) {}
  // The next block, or null if no record came within `patience` or the source has ended.
  virtual std::shared_ptr<const Block> Next(Millis patience) = 0;
  // Allows the source to keep records back until that time, to fill a block of RecordSink::BlockBytes.
  virtual void MayHoldUntil(int64_t /*time_ms*/) {}
  virtual bool ended() const = 0;
  // How much of the source has been read, from 0 to 1. It is 0 if that is not known.
  virtual double share_read() const { return 0; }

  // The four functions below mean what Feed's do. MarkEnd's test says whether Next has returned all records to the end.
  virtual void Review() {}
  virtual bool is_at_risk() const { return false; }
  virtual std::function<bool()> MarkEnd() { return nullptr; }
  virtual double share_of_source() const { return 1; }

  // While this is true, the source gives nothing more until every table has committed and Acknowledge is called.
  virtual bool awaits_commit() const { return false; }
  // Is called before a commit. Throws if what the source gave has turned out not to follow from the stored positions.
  virtual void Confirm() {}
  // Is called after a commit: no table will need these streams before the positions in `least`. `is_drained` says that
  // this was the commit that the source awaited.
  virtual void Acknowledge(const table::Positions& /*least*/, bool /*is_drained*/) {}
};

}  // namespace meltrun::ingest
