#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "table/live/tail.h"
#include "table/table.h"

namespace meltrun::ingest {

// How far behind the source a pipeline's readers may be. Nothing stands for "off".
struct Promises {
  std::optional<Millis> live;            // For meltrun's own readers, which can read tails.
  std::optional<Millis> commit_on_read;  // For engines that load a table through meltrun's REST catalog.
};

// The tails of all of a pipeline's tables at one consistent place in its source.
struct PublishedCut {
  int64_t id = 0;         // A later cut has a higher one.
  int64_t made_ms = 0;    // The cut has all that the pipeline had received by then.
  int64_t source_ms = 0;  // The cut has all that the source had by then, as far as is known.
  double share = 1;       // See Feed::share_of_source.
  std::map<catalog::TableName, table::Tail> tails;
};
using CutPtr = std::shared_ptr<const PublishedCut>;

// Something that a reader waits for a pipeline to do. Each demand has the pipeline take in what it has received, commit
// its new tables and publish a cut.
struct Demand {
  bool syncs = false;                              // The pipeline first reads all that its source has now.
  bool commits_all = false;                        // The pipeline commits every table.
  std::optional<catalog::TableName> loaded_table;  // A table to commit if --commit-on-read requires that.
};

// Where a running pipeline and its readers meet. Readers leave demands and take published cuts; the pipeline's thread
// meets the demands and publishes cuts between its reads. Without readers, only commits publish. Any thread may call
// any function.
class TailPublisher {
 public:
  // What is known about the readers of one table.
  struct Readership {
    int64_t read_ms = 0;  // When the table was last asked for.
    bool wants_tail = false;
    // Set if a reader has come since the last cut: the snapshot that it had, or 0 if a tail did not apply to that.
    std::optional<int64_t> snapshot_id;
  };
  // A demand with its outcome. The readers that have the same ticket share one.
  struct OpenDemand {
    Demand demand;
    std::optional<double> share;  // Set once it is met, to Feed::share_of_source.
    int64_t asked_ms = 0;
  };
  using DemandPtr = std::shared_ptr<OpenDemand>;

  TailPublisher(Clock& clock, Promises promises) : clock_(clock), promises_(promises) {}

  const Promises& promises() const { return promises_; }

  // The functions of readers.
  //
  // Says that a reader wants a table's tail. See Readership::snapshot_id.
  void NoteRead(const catalog::TableName& table, int64_t snapshot_id);
  // A recent cut with an id above `after`. If none comes within `patience`, this is the last one, or null.
  CutPtr LatestCut(int64_t after, Millis patience);
  // A cut that LatestCut has returned, for a query's further tables. Null if that was more than a few seconds ago.
  CutPtr CutWithId(int64_t id);
  // Makes a demand, or goes on waiting for the one with this ticket. Returns OpenDemand::share.
  std::optional<double> Await(const std::string& ticket, const Demand& demand, Millis patience);
  // Whether the pipeline is paused, has failed or has ended.
  bool is_stopped() const { return is_stopped_; }
  // Whether it is reading its source, and not starting, copying or waiting for an outage to end.
  bool is_reading() const { return is_reading_; }
  // The age of the oldest change that readers cannot see, or may not be able to.
  Millis staleness() const { return Millis(std::max<int64_t>(0, clock_.NowMs() - visible_until_ms_)); }
  Millis AgeOf(const PublishedCut& cut) const { return Millis(std::max<int64_t>(0, clock_.NowMs() - cut.source_ms)); }
  // Whether anybody has asked for the table within the last hour.
  bool IsRead(const catalog::TableName& table) const;

  // The functions of the pipeline.
  //
  bool wants_cut() const { return wants_cut_; }
  bool has_demands() const { return has_demands_; }
  // Whether readers have come in the last few seconds, so that more are likely.
  bool has_readers() const { return clock_.NowMs() < asked_ms_ + kKeptMs; }
  std::vector<DemandPtr> OpenDemands();
  void Meet(const std::vector<DemandPtr>& demands, double share);
  // The tables that are being read. It clears their snapshot ids.
  std::map<catalog::TableName, Readership> TakeReadership();
  // `cost` is how long the cut took to make, by which the rate of cuts is limited.
  void Publish(PublishedCut cut, std::optional<Millis> cost);
  // Says that a commit has ended. Cuts from before the previous one are forgotten, which bounds their memory.
  void NoteCommit();
  // Forgets the cuts that no query is likely to come back to.
  void ForgetOldCuts();
  // Says that these tables have committed all that the pipeline had received at `time_ms`.
  void NoteCommittedUntil(const std::vector<catalog::TableName>& tables, int64_t time_ms);
  // Whether --commit-on-read does not allow loading the table as it was last known to be committed.
  bool IsTooStale(const catalog::TableName& table) const;
  void NoteVisibleUntil(int64_t time_ms) { visible_until_ms_ = time_ms; }
  void SetReading(bool is_reading) { is_reading_ = is_reading; }
  void SetStopped(bool is_stopped);

 private:
  // How long a cut or a demand is kept after a reader has last asked for it.
  static constexpr int64_t kKeptMs = 5'000;

  struct KeptCut {
    CutPtr cut;
    int64_t used_ms = 0;  // 0 if no reader has had it.
    int commits_since = 0;
  };

  // Calls `is_done` with the mutex held, until it returns true or `patience` has passed. Only with `awaits_start`
  // does it wait for a pipeline that is not reading.
  void Poll(Millis patience, bool awaits_start, const std::function<bool()>& is_done);

  Clock& clock_;
  const Promises promises_;
  std::atomic<bool> wants_cut_ = false;
  std::atomic<bool> has_demands_ = false;
  std::atomic<bool> is_stopped_ = false;
  std::atomic<bool> is_reading_ = false;
  std::atomic<int64_t> asked_ms_ = 0;
  std::atomic<int64_t> visible_until_ms_ = clock_.NowMs();

  mutable std::mutex mutex_;
  std::deque<KeptCut> cuts_;  // The latest is last.
  int64_t last_id_ = 0;
  Millis cut_cost_{};
  std::map<std::string, DemandPtr> demands_;  // By ticket.
  std::map<catalog::TableName, Readership> readership_;
  std::map<catalog::TableName, int64_t> committed_until_ms_;
};

}  // namespace meltrun::ingest
