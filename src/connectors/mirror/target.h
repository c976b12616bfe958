#pragma once

#include "connectors/mirror/copier.h"
#include "connectors/mirror/history.h"
#include "connectors/mirror/range_audit.h"
#include "connectors/mirror/settings.h"

namespace meltrun::ingest::mirror {

// One Iceberg table of a mirror. It sends the log's changes to the table's destination while the table is in step with
// its source, and to its copy while it is being copied. In any state but kStreaming the table is held: see Hold.
class Target {
 public:
  enum class State {
    kStreaming,
    kWaiting,  // For a copy to be started.
    kCopying,
    kStopped,  // By a fault, until RequestCopy.
  };
  // What the tables of one attempt share.
  struct Shared {
    FeedContext& context;
    const Settings& settings;
    History& history;
    Copier& copier;

    void NotifyOnce(const std::string& message) const {
      if (history.told.insert(message).second) settings.notify(message);
    }
  };
  // A copy that has been handed to the destination, and waits for the commit that publishes it.
  struct Handover {
    std::optional<int64_t> staged_snapshot_id;
    bool is_from_source = false;  // Whether it is a whole copy of the source's table.
  };

  // Until one of the first three functions below is called, the table takes no changes.
  Target(Shared& shared, Destination& destination) : shared_(shared), destination_(destination) {}
  Target(const Target&) = delete;
  ~Target() { EndWork(); }

  // Says that the table has all transactions before `start`, and is to get the later ones.
  void StreamFrom(Offset start);
  // Holds the table for a copy, and cancels any that is being made. `reason` completes "it is being copied, because".
  void RequestCopy(std::string reason);
  // Holds the table for a fault whose message has no value of a row.
  void Stop(const Error& fault);

  // Whether the connector is to call StartCopy now. Copies that follow each other closely are spaced out.
  bool is_copy_due() const;
  // Says that the connector cannot start the copy that is due, as transactions that have written to the table are open.
  void NoteOpenWriters() { awaits_writers_ = true; }
  // SetSchema must have been called for the copy's columns.
  void StartCopy(CopyPlan plan);
  // Ends the copy for this attempt, and keeps the log that the next attempt needs to resume it. If it could not be
  // resumed, this asks for a new one instead, and returns false.
  bool SuspendCopy();

  // Describes the changes that follow. `annotate` edits the table's properties in their commits, and `open_source`
  // gives the source's table with these columns. While the table is being copied, its columns must stay the same.
  void SetSchema(RowSchema input, const table::Renames& renames, table::Annotate annotate,
                 std::function<std::shared_ptr<SourceTable>()> open_source);
  // Asks for a commit even if no rows change.
  void MarkChanged();
  // Whether the table needs the transaction that commits there.
  bool Takes(Offset commit) const {
    return (state_ == State::kStreaming || state_ == State::kCopying) && commit >= start_;
  }
  // Whether Add must get that transaction's changes apart from those of all others.
  bool NeedsApart(Offset commit) const { return state_ == State::kCopying && copy_->NeedsApart(commit); }
  // Returns the error of a row that the table's transforms fail for. The table has then been given none of the changes.
  [[nodiscard]] std::optional<Error> Add(StreamChanges changes);
  // Whether the connector must not keep any change back when it calls Targets::Poll.
  bool is_watched() const { return state_ == State::kCopying || audit_; }

  // Whether the Iceberg table exists, as it may before its destination knows.
  bool has_table() const { return destination_.table().exists() || (copy_ && copy_->has_created_table()); }
  Destination& destination() const { return destination_; }
  State state() const { return state_; }
  Offset start() const { return start_; }
  const std::string& reason() const { return reason_; }
  // The fault that the table is held for, if there is one.
  const std::optional<Error>& fault() const { return fault_; }
  const std::optional<Handover>& handover() const { return handover_; }
  const std::string& last_repair() const { return last_repair_; }
  // Whether the table waits for a copy that starts from nothing.
  bool is_waiting() const { return state_ == State::kWaiting && !is_suspended_; }
  // The copy that is being made, or null.
  TableCopy* copy() const { return state_ == State::kCopying ? copy_.get() : nullptr; }
  int64_t held_since_ms() const { return held_since_ms_; }
  // Why the table is held, without a moment or any progress. Nothing if it is not held.
  std::optional<Hold> hold() const;
  // The offset from which a restart would need the log to resume the table's copy, or INT64_MAX.
  Offset copy_needs_log_from() const {
    return copy_ && (copy() != nullptr || is_suspended_) ? copy_->needs_log_from() : INT64_MAX;
  }

  // The rest is for Targets.

  // Tells the copy how far the log has been read, and deals with its failure. Throws if that concerns all tables.
  void PollCopy(const Position& reached);
  // Hands the copy to the destination, if it is ready.
  void TryPublish(Offset reached);
  // Returns null if the table cannot be audited now.
  std::shared_ptr<RangeAudit> StartAudit(RangeAudit::Ranges& ranges);
  // Ends the audit, and has the wrong rows that it has found copied again.
  void EndAudit(RangeAudit::Outcome outcome);
  // Whether the table cannot go on until all tables have committed.
  bool needs_commit() const { return handover_ || repair_; }
  void NoteCommitted(const Position& reached);

 private:
  int64_t NowMs() const { return shared_.context.environment.clock.NowMs(); }
  void EnterHold(State state);
  void EndWork();
  void ApplySchema();
  void NoteEndOfCopy();
  void NoteFault(const Error& fault, std::string stored_reason);

  Shared& shared_;
  Destination& destination_;
  State state_ = State::kStopped;
  Offset start_ = 0;
  RowSchema input_;
  table::Annotate annotate_;
  std::function<std::shared_ptr<SourceTable>()> open_source_;

  std::string reason_;
  std::optional<Error> fault_;  // It stays through the copies that follow a failed one, until one gets further.
  std::string fault_reason_;    // The fault's message as it may be stored.
  int64_t held_since_ms_ = 0;
  std::shared_ptr<TableCopy> copy_;  // It stays after it has been cancelled, as the next must wait for its jobs.
  int64_t copy_start_ms_ = 0;
  bool is_from_source_ = false;
  bool is_suspended_ = false;
  bool awaits_writers_ = false;
  std::optional<Handover> handover_;
  std::shared_ptr<RangeAudit> audit_;
  std::optional<Repair> repair_;  // It starts after the next commit.
  std::string last_repair_;
};

}  // namespace meltrun::ingest::mirror
