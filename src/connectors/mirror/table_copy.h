#pragma once

#include <list>
#include <mutex>

#include "connectors/mirror/checkpoint.h"
#include "connectors/mirror/replay.h"
#include "connectors/mirror/settings.h"
#include "connectors/mirror/staging_branch.h"
#include "pipeline/feed.h"

namespace meltrun::ingest::mirror {

// The part of a table that the audit has found to be wrong.
struct Repair {
  KeyRange range;
  std::vector<table::Key> wrong_keys;  // Sorted. The table's rows with these keys are removed first.
};

// What a connector knows about a copy that is to be made.
struct CopyPlan {
  std::shared_ptr<SourceTable> source;
  Position start;  // The copy gets the log's changes from here on.
  // The new names of the columns of the table, or of the branch if the copy resumes.
  table::Renames renames;
  // Fills Checkpoint::description, and the properties of a table that the copy creates. Any thread may call it.
  table::Annotate describe;
  std::optional<Checkpoint> resumes;
  std::optional<Repair> repair;  // If this is set, the rest of the table stays as it is.
  bool has_final_rows = false;   // Whether `source` gives rows that are transformed already, all in one read.
};

// Copies one table in the background, while the log's changes to it keep coming.
//
// A table with a key is read in ranges, each in a transaction of its own, and the changes are applied on top: see
// Replay. A change is applied only once every range that is still to be added is known to have seen it. A table without
// a key is read in one transaction, and gets just the changes that this has not seen.
//
// Unless the copy is small, its rows are committed to the staging branch as they come. In the end they are handed to
// the table's destination, for the mirror's next commit.
//
// The work is done by jobs, on other threads. All other functions are for the feed's thread.
class TableCopy : public std::enable_shared_from_this<TableCopy> {
 public:
  using Job = std::function<void()>;
  // A transient failure is shown only once it has lasted this long.
  static constexpr int64_t kStalledMs = 5'000;
  // Why a copy is making no progress.
  struct Trouble {
    Error error;
    bool is_transient;
  };

  TableCopy(const FeedContext& context, Destination& destination, RowSchema input, CopyPlan plan,
            const CopySizes& sizes);

  // Any thread may call these three. The first two return null if no such job is due.
  Job NextUpkeepJob();
  Job NextReadJob();
  int64_t remaining_bytes() const;

  // Whether a transaction that commits there must be given to Add apart from all others.
  bool NeedsApart(Offset commit) const;
  void Add(StreamChanges changes);
  void Mark(const Position& position);
  // The offset from which a restart would need the log to resume the copy. INT64_MAX if it would not resume.
  Offset needs_log_from() const;
  // Whether a new attempt would read less of the source than a new copy.
  bool is_worth_resuming() const;

  // The error that has ended the copy, or null.
  std::exception_ptr failure() const;
  std::optional<Trouble> trouble() const;
  bool has_created_table() const { return has_created_table_; }
  bool has_read_all() const;
  // Adds the rows that have been read and filtered since the last call.
  void AddCountsTo(Report& report);

  // Whether HandOver would succeed. All changes before `reached` have been added and marked.
  bool IsReady(Offset reached) const;
  // Gives `destination` the rows and the changes, for its next commit. `set_schema` is called first. Returns false, and
  // does nothing, if the copy is not ready.
  bool HandOver(Offset reached, Destination& destination, const std::function<void()>& set_schema);
  // After HandOver: the snapshot of the staging branch that has those rows, if the table has been given its files.
  std::optional<int64_t> staged_snapshot_id() const { return is_merged_ ? std::nullopt : branch_.snapshot_id(); }

  void Cancel();
  // Whether no job is running.
  bool is_idle() const;

 private:
  struct Range {
    KeyRange keys;
    bool is_being_read = false;
    bool has_failed = false;
    std::optional<SourceSnapshot> snapshot;  // Of the read that is under way, once that is known.
  };
  using RangeRef = std::list<Range>::iterator;
  // Files that a read has written, and no commit has yet.
  struct Written {
    std::unique_ptr<table::BulkLoad> files;
    int64_t since_ms;
  };

  int64_t NowMs() const { return environment_.clock.NowMs(); }
  Job MakeJob(std::function<void()> work);
  bool Attempt(const std::function<void()>& work);

  void Upkeep();
  void Plan();
  std::vector<KeyRange> PlanRanges();
  void Read(RangeRef range);
  void Write(const table::BatchStream& rows, std::vector<Written>& written);
  table::LoadedFiles Loaded(const std::vector<Written>& written) const;
  void Apply(const std::deque<ChangeQueue::Chunk>& chunks, Offset ranges_end);
  void CommitToBranch(std::vector<Written> written, std::vector<KeyRange> remaining);
  void Annotate(Properties& properties) const;

  // These need the mutex to be held.
  bool is_over() const { return is_cancelled_ || failure_ || is_handed_over_; }
  bool is_read() const { return layout_ && ranges_.empty(); }
  void ForgetTrouble();
  Offset ranges_end() const;
  bool HasUncertainUpdates() const;
  bool HasUnfinishedUpkeep() const;
  bool IsReadyLocked(Offset reached) const;
  std::deque<ChangeQueue::Chunk> TakeChunks(const SourceSnapshot& present);
  Hold::Progress Progress() const;

  const table::Environment environment_;
  const catalog::TableName name_;
  const Route& route_;
  const Destination::StoreState store_state_;
  const bool follows_;
  const RowSchema input_;
  const CopyPlan plan_;
  const CopySizes sizes_;
  const bool is_one_read_ = input_.key.empty() || plan_.has_final_rows;
  // Whether the key is hashed. The bounds of ranges are then not stored, and the copy cannot resume.
  const bool hides_key_ =
      std::ranges::any_of(input_.key, [&](const std::string& name) { return route_.transforms.Derives(name); });
  // Whether the copy is applied as changes to the table's rows, as the table keeps old ones.
  const bool is_merged_;
  const std::optional<Error> objection_;  // Why that cannot be done.
  const int64_t start_ms_ = NowMs();
  std::atomic<bool> is_cancelled_ = false;
  std::atomic<bool> has_created_table_ = false;

  // Only the upkeep job uses these, or else a thread that holds the mutex while none is running.
  StagingBranch branch_;
  std::unique_ptr<table::TableWriter> writer_;
  Replay replay_;
  Checkpoint checkpoint_;
  Json stored_checkpoint_;
  bool is_staged_ = plan_.resumes.has_value();
  bool has_committed_ = false;  // Whether this object has committed to the branch.
  int backlog_rounds_ = 0;
  int64_t checkpoint_due_ms_ = 0;

  mutable std::mutex mutex_;  // Guards all of the following.
  ChangeQueue queue_{*environment_.spill};
  std::unique_ptr<const iceberg::TableMetadata> layout_;  // What files are written for. It is set once, by Plan.
  std::list<Range> ranges_;                               // The ranges that are not read to their ends, in order.
  std::vector<Written> written_;
  std::optional<SourceSnapshot> only_snapshot_;  // If there is just one read.
  Offset ranges_end_ = 0;
  Offset needs_log_from_ = INT64_MAX;
  int64_t applied_ms_ = start_ms_;                  // When the upkeep last applied the changes that it could.
  bool has_begun_ = plan_.resumes || plan_.repair;  // Whether there are rows for the changes to be applied to.
  bool has_checkpoint_ = plan_.resumes.has_value();
  bool is_in_upkeep_ = false;
  bool is_handed_over_ = false;
  int running_jobs_ = 0;
  std::exception_ptr failure_;
  std::optional<Error> trouble_;
  int64_t trouble_since_ms_ = 0;
  int failures_in_a_row_ = 0;
  int64_t retry_ms_ = 0;  // The source is left alone until then.
  int64_t total_bytes_ = 0;
  int64_t done_bytes_ = 0;
  int64_t resumed_bytes_ = 0;
  int64_t rows_ = 0;
  int64_t read_time_us_ = 0;  // The source's time of the last read.
  Report uncounted_;
};

}  // namespace meltrun::ingest::mirror
