#pragma once

#include <set>

#include "ingest/postgres/change_writer.h"
#include "ingest/postgres/log_history.h"
#include "ingest/postgres/numbers.h"
#include "ingest/postgres/survey.h"
#include "ingest/sink.h"

namespace meltrun::ingest::postgres {

// Thrown for a table that the stream cannot be trusted to keep equal to its source. The remedy is to copy it again.
struct Doubt : Error {
  Doubt(catalog::TableName doubted, const std::string& reason) : Error(reason), table(std::move(doubted)) {}

  catalog::TableName table;
  // Set if the cause is a value that does not fit, to the commit of its transaction. The stream is good up to there.
  std::optional<Lsn> good_until;
  // The scales that would hold that value. The copy may no longer find it, and the next such value must not need
  // another.
  std::map<std::string, int> wanted_scales;
};
// The tables that are to be copied again.
using Doubts = std::map<catalog::TableName, Doubt>;

// One Iceberg table that follows one of the source's.
class MirroredTable {
 public:
  // Throws if the table holds anything else than an earlier copy of that one.
  MirroredTable(Sink& sink, Pairing pairing, std::string pipeline, std::string stream);

  table::Table& table() { return sink_.table(); }
  const Shape& shape() const { return pairing_.shape; }
  // Nothing if it has not been copied.
  std::optional<Position> stored() const;
  // It skips the transactions before this.
  Lsn start() const { return start_; }
  // The last transaction that it has had.
  const LastTransaction& last() const { return last_; }

  // Why it needs a copy before it can take the stream, if it does. For a first copy that is empty.
  std::optional<std::string> WhyCopy(Database& database, const LogHistory& history);
  // Before a copy.
  void PreferScales(const std::map<std::string, int>& scales) { SetScales(pairing_, scales); }
  // The rows at `lsn`, in place of all that it has. It must commit before it takes a change.
  void CopyFrom(Database& database, Lsn lsn, const std::function<void(int64_t rows)>& on_rows);
  // Takes the columns that the source has now. Throws a Doubt.
  void Adopt(const Pairing& surveyed, Database& database);
  // For its next commit to store.
  void Remember(const RestrictedTables& restricted);
  // Whether the source has dropped columns since this was last asked. The stream may still have their values, and
  // nothing may commit before it has caught up.
  bool TakeLossOfColumns() { return std::exchange(has_lost_columns_, false); }

  bool Knows(const Relation& relation) const;
  bool HasPartition(Oid oid) const { return std::ranges::contains(shape().partitions, oid, &Shape::Partition::oid); }
  // These throw a Doubt.
  void RequireAttachedBefore(Oid partition, Lsn commit_lsn);
  void Follow(const Relation& relation);
  void Apply(const RowChange& change, Lsn commit_lsn);
  void Truncate();

  bool has_changes() const { return has_changes_; }
  int64_t pending_bytes() const { return sink_.pending_bytes() + changes_->bytes(); }
  void Spill();
  // For a commit, after which NoteCommitted follows. Throws a Doubt.
  table::TableWriter::Move MoveTo(Position reached);
  void NoteCommitted();

 private:
  bool is_resnapshot_ordered() const;
  void RequireOwnTable() const;
  std::optional<std::string> WhyChanged(const Shape& before, const iceberg::Type& had, const Pairing& now,
                                        Database& database);
  void LoadNotes();
  void NoteLostColumns(const Shape& before);
  int NumberOf(const std::string& column) const;
  void RequireSameColumns(const Relation& relation);
  void RequireKnownLabels();
  void Reshape();
  void Flush();

  Sink& sink_;
  Pairing pairing_;
  const std::string pipeline_;
  const std::string stream_;
  Lsn start_ = 0;
  LastTransaction last_;
  MirrorNotes notes_;
  ColumnStates states_;
  bool is_copied_ = false;
  bool has_changes_ = false;
  bool has_lost_columns_ = false;
  std::map<std::string, int> lost_columns_;  // With their numbers.
  std::map<Oid, Lsn> found_empty_at_;        // The partitions that were attached, and trusted for being empty.
  std::optional<Relation> relation_;
  std::unique_ptr<ChangeWriter> changes_;
};

}  // namespace meltrun::ingest::postgres
