#pragma once

#include <absl/container/flat_hash_set.h>

#include "connectors/mirror/table_copy.h"
#include "table/verify.h"

namespace meltrun::ingest::mirror {

// Compares one range of a table with the source, by hashes of the rows after their transforms.
//
// The table's snapshot and the source's are from different times. So a row that differs counts only if the log has no
// change to its key between the two.
//
// Run is for a background thread, and all else for the feed's.
class RangeAudit {
 public:
  using Ranges = std::vector<SourceTable::ComparableRange>;
  struct Outcome {
    int64_t wrong_rows = 0;
    Repair repair;
    std::optional<Error> error;  // Why nothing was compared.
    Ranges later_ranges;
    Millis source_time{};
  };

  // Compares the last of `ranges`. If there are none, it first divides the table. `pending` are the changes that the
  // table's snapshot lacks so far.
  RangeAudit(Destination& destination, RowSchema input, std::shared_ptr<SourceTable> source, Ranges ranges,
             const table::PendingChanges& pending);

  void Run();
  // Must be given every later change of the table, after its transforms.
  void Note(const table::ChangeBatch& changes);
  // Says that the comparison can prove nothing, as after a change of the table's columns.
  void Abandon();
  bool is_abandoned() const { return is_abandoned_; }
  // Returns nothing until Run has ended, and the log has been read up to the source's snapshot.
  std::optional<Outcome> Conclude(Offset reached);

 private:
  void Compare(const SourceTable::ComparableRange& range);

  const table::Table table_;
  const TransformOptions& transforms_;
  const RowSchema input_;
  const std::shared_ptr<SourceTable> source_;
  const iceberg::Type compared_;  // The table's columns that follow from the source's row alone.
  const iceberg::Type key_;       // The key's columns, or all compared ones of a table without a key.
  absl::flat_hash_set<table::Key> changed_keys_;
  std::atomic<bool> is_abandoned_ = false;

  std::atomic<bool> has_run_ = false;  // The feed's thread may use the following once this is set.
  Outcome outcome_;
  Offset end_ = 0;
  std::multiset<table::Comparison::Fault> differences_;
};

}  // namespace meltrun::ingest::mirror
