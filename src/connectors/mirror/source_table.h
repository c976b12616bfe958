#pragma once

#include <span>

#include "table/write/bulk_load.h"
#include "table/write/pending.h"

// The folder mirror/ has the parts of a mirror that are the same for every kind of database: copies, holds and the
// audit. This header is what they need to know about a database.
namespace meltrun::ingest::mirror {

// A place in the source's log. Later places are larger.
using Offset = int64_t;

// A place between two transactions, and the form in which a table stores it.
struct Position {
  Offset offset = 0;
  Json stored;
};

struct Transaction {
  uint64_t id;
  Offset commit;  // A table at a larger offset has the transaction.
};

// The values of a key's columns, or of its first columns, as the source prints them.
using KeyText = std::vector<std::string>;

// The rows whose keys are at least `from` and below `to`, in the source's own order. An empty bound is no bound.
struct KeyRange {
  KeyText from;
  KeyText to;
  int64_t bytes = 0;  // An estimate of their size in the source.

  bool is_everything() const { return from.empty() && to.empty(); }
};

// An update that leaves out some of its row's values, because they are large and have not changed.
struct PartialUpdate {
  int32_t row;  // An index into ChangeBatch::rows.
  Offset commit;
  KeyText old_key;
  KeyText key;
};

// Some of one table's changes from the source's log, before any transform. Only a table that is being copied needs more
// than the batch.
struct StreamChanges {
  table::ChangeBatch batch;
  std::vector<Transaction> transactions;
  std::vector<PartialUpdate> partial_updates;
};

// What one read of the source has seen. That need not be all the transactions up to some place in the log.
struct SourceSnapshot {
  Offset end = 0;  // Every transaction that it sees has committed before this.
  // Exact when a table without a key is read. Otherwise it may also be false for a transaction that is seen.
  std::function<bool(const Transaction&)> sees;
  int64_t time_us = 0;  // When it was taken, by the source's clock.
};

// Thrown by a read that has given way to the application, or has failed for another transient reason.
struct Interrupted : Error {
  using Error::Error;
};
// Thrown when a copy must begin again with another plan.
struct CopyAgain : Error {
  using Error::Error;
};

// Says that a copy waits for SourceTable::HaveWritersEnded.
inline Interrupted OpenWriters() {
  return Interrupted("its copy waits for transactions to end that have written to it",
                     "They are among the source's open transactions.");
}

// One table of the source, with fixed columns and then its route's TransformOptions::FeedMetadataColumns. Several
// threads use it at once. Every call is a short transaction of its own, and may throw Interrupted.
class SourceTable {
 public:
  // Must read `rows` to their end.
  using Consume = std::function<void(const SourceSnapshot&, const table::BatchStream& rows)>;
  // A range that the mirror can select too. It has one of the last two members, or neither if it is all rows.
  struct ComparableRange {
    KeyRange range;
    std::string condition;        // Like that of --where, if the mirror orders the keys as the source does.
    std::string collated_column;  // The key's first column, if that is text. See CollatedRange.
  };

  virtual ~SourceTable() = default;

  // Whether the transactions have ended that had written to the table when this was first asked. A transaction is in
  // the log a while before reads see it, so only then do they have all that the log had.
  virtual bool HaveWritersEnded() = 0;
  // What a read would see now. Its `end` is not set.
  virtual SourceSnapshot Snapshot() = 0;
  // The table's size. Throws CopyAgain if its values need other types than the planned ones.
  virtual int64_t Measure() = 0;
  // Divides a range into at most `count` ranges of about the same size, in order.
  virtual std::vector<KeyRange> Split(const KeyRange& range, int64_t count) = 0;
  // Divides the table into ranges of about `bytes`, or leaves it whole if the mirror could not select them.
  virtual std::vector<ComparableRange> SplitForAudit(int64_t bytes) = 0;
  // Those of `values` that a range's `collated_column` could have in that range. It reads no row.
  virtual std::vector<std::string> ValuesWithin(const KeyRange& /*range*/, const std::vector<std::string>& /*values*/) {
    FailInvariant(std::source_location::current());
  }
  virtual void ReadRange(const KeyRange& range, const Consume& consume) = 0;
  // Reads the rows that have these keys, and returns which of the keys have one.
  virtual std::vector<bool> ReadRows(std::span<const KeyText> keys, const Consume& consume) = 0;
  // Makes present and later calls throw soon.
  virtual void Cancel() {}
};

}  // namespace meltrun::ingest::mirror
