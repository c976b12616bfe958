#pragma once

#include <deque>

#include "ingest/pipeline.h"
#include "ingest/postgres/mirrored_table.h"
#include "ingest/postgres/stream.h"

namespace meltrun::ingest::postgres {

// Applies a slot's transactions to the tables, and commits them together and only between two transactions.
class Follower {
 public:
  struct Plan {
    Moment surveyed;            // When the tables' shapes were read.
    std::optional<Lsn> copied;  // Where some tables have a copy waiting. All commit there, and not before.
    int64_t copied_rows = 0;
    std::optional<Lsn> end;
    // It commits the transactions before this, and then has the pipeline start again.
    std::optional<Lsn> pause;
    Lsn confirmed = 0;  // By the slot.
    Lsn from = 0;       // Where the stream starts.
    Timeline timeline;
    // Has the tables adopt the source's present shapes. Nothing if there are other tables now.
    std::function<std::optional<Moment>()> review;
    std::function<bool()> has_orders;
  };

  // It adds to `doubts` those that it does not throw, and clears them once the copies are committed.
  Follower(std::deque<MirroredTable>& tables, Stream& stream, Plan plan, Doubts& doubts, const PipelineOptions& options,
           Report& report);

  // False if the pipeline is to start again. Throws a Doubt.
  bool Run();

 private:
  enum class Next { kContinue, kRestart, kFinish };
  struct Restart : std::exception {};

  int64_t NowMs() const { return environment_.clock.NowMs(); }
  void Take(const std::monostate&) {}
  void Take(const Begin& begin);
  void Take(const End& end);
  void Take(const Keepalive& keepalive);
  void Take(const Relation& relation);
  void Take(const RowChange& change);
  void Take(const Truncation& truncation);
  template <class Visit>
  void ForEachOf(Oid oid, Visit visit);
  void Distrust(const MirroredTable& table, const Doubt& doubt);
  void Reach(Lsn lsn);
  void SpillIfFull();
  Next TendBetweenTransactions();
  void CommitCopies();
  void Review();
  void NoteShapes();
  void Commit(bool includes_quiet);
  void Acknowledge();

  std::deque<MirroredTable>& tables_;
  Stream& stream_;
  Plan plan_;
  Doubts& doubts_;
  const PipelineOptions& options_;
  Report& report_;
  const table::Environment& environment_;
  std::multimap<Oid, MirroredTable*> by_oid_;
  std::map<Oid, Relation> relations_;
  std::optional<Oid> last_described_;          // Until the next change, which it is the table or the partition of.
  std::set<const MirroredTable*> following_;   // Those that know their latest relation.
  std::set<const MirroredTable*> distrusted_;  // Those that it no longer applies changes to.
  std::multimap<Lsn, MirroredTable*> ahead_;   // By their starts, those that the stream has yet to reach.

  std::optional<Begin> transaction_;
  LastTransaction last_;
  Moment reached_;
  bool is_stream_spent_ = false;  // Whether it must not be read any further.
  Lsn held_until_ = 0;
  int64_t pending_rows_ = 0;
  int64_t unweighed_bytes_ = 0;
  int64_t due_ms_ = INT64_MAX;
  int64_t quiet_due_ms_;
  int64_t review_due_ms_ = 0;
  int64_t orders_due_ms_ = 0;
};

}  // namespace meltrun::ingest::postgres
