#pragma once

#include <set>

#include "connectors/postgres/change_writer.h"
#include "connectors/postgres/log_history.h"
#include "connectors/postgres/numbers.h"
#include "connectors/postgres/survey.h"
#include "pipeline/feed.h"

namespace meltrun::ingest::postgres {

// Says that the stream cannot be trusted to keep a table equal to its source, so the table must be copied again.
struct NeedsRecopy {
  std::string reason;  // Completes "copying it again, because ...".
  // If the cause is a value that does not fit, this is the commit of its transaction. The stream is good up to there.
  std::optional<Lsn> good_until;
  // The decimal scales that would hold that value. The copy may no longer find the value, and the next such value must
  // not need another copy.
  std::map<std::string, int> wanted_scales;
  bool is_due_to_filter = false;  // Whether the copy is for a large value that --where or --sample needs.
};
using MaybeRecopy = std::optional<NeedsRecopy>;

// Keeps one Iceberg table equal to one table of the source. It gives the destination a copy and then the stream's
// changes, and finds out when those changes are not enough. Once a function has returned a NeedsRecopy, nothing that
// the table has been given may be committed.
class MirroredTable {
 public:
  // `stream` names the slot that its positions are in. Throws if the Iceberg table holds anything but an earlier copy
  // of the source table.
  MirroredTable(FeedContext& context, Destination& destination, TableMapping mapping, std::string stream);

  Destination& destination() const { return destination_; }
  table::Table& table() const { return destination_.table(); }
  const TableDefinition& definition() const { return mapping_.definition; }
  // The position that the table has committed, or nothing if it has not been copied.
  std::optional<MirrorPosition> stored() const;
  // The table has all transactions that commit before this, and skips them in the stream.
  Lsn start() const { return start_; }
  // The last transaction before `start`.
  const LastTransaction& last() const { return last_; }

  // Why the table needs a copy before it can take the stream, if it does. For a first copy the reason is empty.
  std::optional<std::string> WhyCopy(Database& database, const LogHistory& history);
  // Sets the least scales that decimal columns get in the next copy.
  void PreferScales(const std::map<std::string, int>& scales) { SetScales(mapping_, scales); }
  // Replaces the table's rows by those that `database` sees, which are as of `lsn`. The table must commit before it
  // takes a change. `on_batch` is called as the copy goes on.
  void CopyFrom(Database& database, Lsn lsn, const std::function<void()>& on_batch);
  // Takes the columns that the source table has now.
  [[nodiscard]] MaybeRecopy Adopt(const TableMapping& surveyed, Database& database);
  // Has the table's next commit store the pipeline's restricted tables.
  void Remember(const RestrictedTables& restricted);
  // Whether the source has dropped columns since this was last asked. The stream may still have their values, so
  // nothing may commit before it has caught up.
  bool TakeLossOfColumns() { return std::exchange(has_lost_columns_, false); }

  // Whether the table has, or has had, every column of `relation`.
  bool Knows(const Relation& relation) const;
  bool HasPartition(Oid oid) const {
    return std::ranges::contains(definition().partitions, oid, &TableDefinition::Partition::oid);
  }
  // Says which columns the following changes have.
  [[nodiscard]] MaybeRecopy SetRelation(const Relation& relation);
  // Takes a change of the transaction that commits at `commit_lsn`. `leaf` is the table or the partition that has the
  // row.
  [[nodiscard]] MaybeRecopy Apply(const RowChange& change, Oid leaf, Lsn commit_lsn);
  void Truncate();
  // Changes are gathered into batches. This gives the destination the batch so far.
  void Flush();

  // Before a commit: checks that the enum labels in the changes are those of the source's catalog.
  [[nodiscard]] MaybeRecopy CheckLabels();
  // The positions that the table is to store once the stream has come to `reached`.
  table::Positions PositionsAt(MirrorPosition reached) const;
  void NoteCommitted() { has_uncommitted_copy_ = false; }
  // The reason to give when a change needs a row that the table does not have.
  NeedsRecopy LacksRow() const;

 private:
  const TransformOptions& transforms() const { return destination_.route().transforms; }
  const std::string& pipeline() const { return context_.destinations.pipeline(); }
  bool is_resnapshot_requested() const;
  void RequireOwnTable() const;
  std::optional<std::string> WhyChanged(const TableDefinition& before, const iceberg::Type& had,
                                        const TableMapping& now, Database& database);
  void LoadNotes();
  void NoteLostColumns(const TableDefinition& before);
  int NumberOf(const std::string& column) const;
  bool HasSameColumns(const Relation& relation) const;
  void SetSchema();

  FeedContext& context_;
  Destination& destination_;
  TableMapping mapping_;
  const std::string stream_;
  const std::vector<std::string> filter_columns_ = transforms().FilterColumns();
  Lsn start_ = 0;
  LastTransaction last_;
  MirrorNotes notes_;
  ColumnStates states_;
  bool has_uncommitted_copy_ = false;
  bool has_lost_columns_ = false;
  std::map<std::string, int> lost_columns_;  // The columns that the source has dropped, with their numbers.
  std::map<Oid, Lsn> found_empty_at_;        // When each newly attached partition was found to be empty.
  std::optional<Relation> relation_;
  std::unique_ptr<ChangeWriter> changes_;
};

}  // namespace meltrun::ingest::postgres
