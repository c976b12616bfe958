#pragma once

#include "connectors/mirror/target.h"
#include "connectors/postgres/change_writer.h"
#include "connectors/postgres/log_history.h"
#include "connectors/postgres/migration.h"
#include "connectors/postgres/source_table.h"
#include "connectors/postgres/visibility.h"

namespace meltrun::ingest::postgres {

// Says that the stream cannot be trusted to keep a table equal to its source, so the table must be copied again.
struct NeedsRecopy {
  std::string reason;  // Completes "copying it again, because ...".
  // If the cause is a value that does not fit, the stream is good up to that value's transaction.
  bool is_due_to_value = false;
  // The decimal scales that would hold that value. The copy may no longer find the value, and the next such value must
  // not need another copy.
  std::map<std::string, int> wanted_scales;
  bool is_due_to_filter = false;         // Whether the copy is for a large value that --where or --sample needs.
  std::string storable_reason = reason;  // The same without any value of a row.
};
// The reason for a table's first copy.
inline constexpr const char* kIsNew = "it is new";
using MaybeRecopy = std::optional<NeedsRecopy>;

// Keeps one Iceberg table equal to one table of the source. It gives its Target the stream's changes, follows the
// table's DDL, and finds out when a copy is needed.
class MirroredTable {
 public:
  // What the tables of one attempt share.
  struct Source {
    FeedContext& context;
    Database& database;
    const LogHistory& history;
    std::shared_ptr<ReadSessions> sessions;
    std::string stream;  // The key of the tables' positions.
    std::function<void(const std::string&)> notify;

    // A position as a copy stores it.
    mirror::Position PositionOfCopy(Lsn lsn, const LastTransaction& last) const;
  };
  // What the feed must do about some DDL.
  enum class Need {
    kNothing,
    kRestart,  // Commit the other tables and start a new attempt, which resumes the table's copy.
    kReplay,   // Start a new attempt without a commit. The table is then rewritten from its own files.
  };

  // Start or RequestCopy must be called next.
  MirroredTable(Source& source, mirror::Target& target, TableMapping mapping);

  // At the start of an attempt: has the table go on from its position, resume its copy, or wait for a new one. The slot
  // can send the log from `log_from` on. That is nothing if there is no usable slot.
  void Start(std::optional<Lsn> log_from);
  void RequestCopy(const NeedsRecopy& recopy);
  // Starts the copy that the table waits for, if that is due. `visible_end` is Database::VisibleEnd.
  void StartCopyIfDue(const std::function<Lsn()>& visible_end);
  // Says that the slot has been made after the table was published.
  void TrustStream() { is_stream_trusted_ = true; }

  mirror::Target& target() const { return target_; }
  table::Table& table() const { return target_.destination().table(); }
  const TableMapping& mapping() const { return mapping_; }
  const TableDefinition& definition() const { return mapping_.definition; }
  // The position that the table has committed, or nothing if it has not been copied.
  std::optional<MirrorPosition> stored() const;
  // The same as an LSN of the server's present history.
  Lsn committed_lsn() const;
  // The last transaction before Target::start.
  const LastTransaction& last() const { return last_; }
  // No commit is allowed before the stream has come this far.
  Lsn needs_stream_until() const { return columns_.needed_until(); }
  // See MirrorNotes::trusted_from.
  Lsn trusted_from() const { return notes_.trusted_from; }
  // Whether the table has changes from before that transaction, which wait for a commit.
  bool HasChangesBefore(Lsn commit_lsn) const {
    return target_.state() == mirror::Target::State::kStreaming && first_uncommitted_ < commit_lsn;
  }

  // Takes the definition that the source table has now. It may request a copy.
  [[nodiscard]] Need Adopt(const TableMapping& surveyed);
  // Has the table's next commit store the pipeline's restricted tables.
  void Remember(const RestrictedTables& restricted);

  // Whether the table knows which columns the stream's next change has.
  bool has_relation() const { return has_relation_; }
  void ForgetRelation() { has_relation_ = false; }
  // Whether the table can have had these columns in that transaction.
  bool Knows(const Relation& relation, const Begin& transaction) const {
    return columns_.Match(relation, definition(), transaction).has_value();
  }
  bool HasPartition(Oid oid) const {
    return std::ranges::contains(definition().partitions, oid, &TableDefinition::Partition::oid);
  }
  // Says which columns the following changes have.
  [[nodiscard]] MaybeRecopy SetRelation(const Relation& relation, const Begin& transaction);
  // `leaf` is the table or the partition that has the row.
  [[nodiscard]] MaybeRecopy Apply(const RowChange& change, Oid leaf, const Begin& transaction);
  void Truncate(const Begin& transaction);
  // Changes are gathered into batches. This gives the target the batch so far.
  void Flush();

  // Whether the changes have an enum label that the table's definition lacks.
  bool HasUnknownLabels() const;
  // Checks the values that have come since the last call, before they may be committed.
  [[nodiscard]] MaybeRecopy CheckValues();
  // The positions that the table is to store once the stream has come to `reached`.
  table::Positions PositionsAt(MirrorPosition reached);
  void NoteCommitted(Lsn reached);
  // The reason to give when a change needs a row that the table does not have.
  NeedsRecopy LacksRow() const;

 private:
  const TransformOptions& transforms() const { return target_.destination().route().transforms; }
  PipelineState state() const;
  bool is_copying() const { return target_.state() == mirror::Target::State::kCopying || target_.handover(); }

  void LoadNotes(const Properties& properties);
  iceberg::Type CarryOver(const TableDefinition& before, const iceberg::Type& had, TableMapping& now);
  std::optional<std::string> Follow(const TableDefinition& before, const iceberg::Type& had);
  std::optional<std::string> WhyCopy(const std::optional<TableDefinition>& before, const iceberg::Type& had,
                                     std::optional<Lsn> log_from);
  bool ResumeCopy(Lsn log_from);
  void StartCopy(mirror::CopyPlan plan);
  InitialDefaults Defaults() const;
  bool KeepsLayoutColumns() const;
  void SetSchema(const table::Renames& renames, bool has_defaults);
  void NoteChange(const Begin& transaction);
  void Give(table::ChangeBatch batch);

  Source& source_;
  mirror::Target& target_;
  TableMapping mapping_;
  const std::vector<std::string> filter_columns_ = transforms().FilterColumns();
  MirrorNotes notes_;
  ColumnStates states_;
  ColumnHistory columns_;
  std::map<Oid, Lsn> found_empty_at_;  // When each newly attached partition was found to be empty.
  LastTransaction last_;
  Lsn changed_ = 0;                    // See MirrorPosition::changed.
  Lsn first_uncommitted_ = INT64_MAX;  // The commit of the first change since the table's last commit.

  std::shared_ptr<Findings> findings_;        // Those of the latest copy.
  std::optional<std::string> untold_reason_;  // For a copy that the user has yet to be told of.
  std::optional<WriterBarrier> barrier_;
  bool is_stream_trusted_ = false;

  bool has_relation_ = false;
  std::unique_ptr<ChangeWriter> changes_;
  mirror::StreamChanges gathered_;  // The transactions and partial updates of the rows in `changes_`.
};

// Throws if the Iceberg table holds anything but an earlier copy of the source table, since a copy would replace that.
void RequireOwnTable(Destination& destination, const std::string& pipeline, const std::string& stream,
                     const TableDefinition& source);

}  // namespace meltrun::ingest::postgres
