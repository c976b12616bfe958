#pragma once

#include "connectors/postgres/mirror_session.h"

namespace meltrun::ingest::postgres {

// The feed of a mirror. It gives the transactions of a replication slot to the tables, and allows a commit only between
// two transactions, and of all changed tables together. Between transactions it also moves the copies on.
class ReplicationFeed final : public Feed {
 public:
  // Connects to the source.
  ReplicationFeed(Mirror& mirror, FeedContext& context)
      : mirror_(mirror), context_(context), session_(mirror, context) {}

  void Start() override;
  State state() const override;
  bool Read(const Deadlines& deadlines) override;
  void Stop() override { is_stopping_ = true; }
  void Review() override;
  void ReviewForReaders() override;
  bool IsBehind(Destination& destination) override;
  std::optional<Cut> CutFor(const std::vector<Destination*>& due) override;
  void Acknowledge() override;
  bool is_at_risk() const override { return reached_.lsn - acknowledged_ > session_.unconfirmed_bytes_max(); }
  std::function<bool()> MarkEnd() override;
  std::optional<int64_t> source_time_ms() const override;
  bool Close() override;
  bool Recover(const Error& error) override;
  bool has_transactions() const override { return true; }

 private:
  bool is_at_end() const { return plan_.end && reached_.lsn >= *plan_.end && !targets_.has_copies(); }
  void LookForNewTables();
  void PollTargets();
  mirror::Position PositionOfCopies() const;
  void AcknowledgeSlot();
  void NoteSurvey(const WalPosition& surveyed);
  void NoteNeeds();
  void FlushTables();

  void Take(const std::monostate&) {}
  void Take(const Begin& begin);
  void Take(const End& end);
  void Take(const Keepalive& keepalive);
  void Take(const Relation& relation);
  void Take(const RowChange& change);
  void Take(const Truncation& truncation);
  bool ReopensStreamBefore(Lsn lsn);
  void AdvanceTo(Lsn lsn);
  template <class Visit>
  void ForEachTableOf(Oid oid, Visit visit);
  MaybeRecopy Apply(MirroredTable& table, const RowChange& change, Oid leaf, const Begin& transaction);
  void NoteRecopy(MirroredTable& table, const MaybeRecopy& recopy);
  bool NeedsFullIdentity(const catalog::TableName& name, const NeedsRecopy& recopy);

  Mirror& mirror_;
  FeedContext& context_;
  MirrorSession session_;
  MirroredTables& tables_ = session_.tables();
  mirror::Targets& targets_ = tables_.targets();
  MirrorSession::Plan plan_;
  // The last transactions of the tables whose starts the stream has yet to reach, by those starts.
  std::multimap<Lsn, std::pair<catalog::TableName, LastTransaction>> ahead_;
  Lsn stream_start_ = 0;     // Where the stream's present session has started.
  std::set<Lsn> reopen_at_;  // See MirrorNotes::trusted_from.

  std::map<Oid, Relation> relations_;
  std::optional<Oid> last_described_;        // The table or partition that the next change is in, if it was described.
  std::set<catalog::TableName> kept_apart_;  // The tables that must be flushed at the end of this transaction.
  int64_t unflushed_bytes_ = 0;

  std::optional<Begin> transaction_;
  // False while nothing of `transaction_` has been given, and a commit may come first.
  bool is_mid_transaction_ = false;
  LastTransaction last_;
  WalPosition reached_;
  Lsn acknowledged_ = 0;
  Lsn looked_at_lsn_ = 0;  // Where the stream was when it last looked for new tables.
  int64_t look_due_ms_ = 0;
  int64_t surveyed_ms_ = 0;  // When the log was at Plan::surveyed.
  int64_t passed_ms_ = 0;    // When the latest earlier survey was made whose place the stream has passed.
  Lsn held_until_ = 0;       // No commit is allowed before the stream has come this far.
  bool is_review_wanted_ = false;
  bool is_paused_ = false;  // Whether the stream has come to Leftovers::pause, and must commit there.
  bool is_stopping_ = false;
  bool is_aborted_ = false;
};

}  // namespace meltrun::ingest::postgres
