#include "pipeline/commit_loop.h"

#include <algorithm>

#include "base/machine.h"
#include "base/meter.h"
#include "base/units.h"

namespace meltrun::ingest {
namespace {

// The longest wait for the source, and so the longest delay before a stop request is seen.
constexpr int64_t kPatienceMs = 200;
// How long a pipeline that is asked to stop waits for the transaction that it is reading.
constexpr int64_t kStopGraceMs = 2'000;
// How long a pipeline that has caught up with its source waits for the change that makes a lost value needless.
constexpr int64_t kLostValueWaitMs = 30'000;
constexpr int64_t kNever = INT64_MAX;

class CommitLoop {
 public:
  CommitLoop(Feed& feed, FeedContext& context) : feed_(feed), context_(context) {}

  bool Run() {
    using enum Feed::State;
    feed_.Start();
    ScheduleCommits();
    for (Feed::State state = feed_.state(); state != kAborted; state = feed_.state()) {
      if (state == kEnded || state == kNeedsCommit) {
        if (Commit(/*includes_quiet=*/true) && state == kEnded) break;
        continue;
      }
      if (state == kMidTransaction && NowMs() >= give_up_ms_) break;
      Read(/*may_commit=*/state == kConsistent);
      if (feed_.state() == kMidTransaction) SpillIfFull();
      if (feed_.state() == kConsistent) DoWhatIsDue();
      if (options_.stop.stop_requested()) Stop();
      context_.ShowProgress();
    }
    return feed_.Close();
  }

 private:
  // A commit that has failed for a value that no row has, and is to be tried again.
  struct Postponed {
    int64_t since_ms;
    int64_t retry_at_records;
  };

  int64_t NowMs() const { return environment_.clock.NowMs(); }

  Feed::Deadlines ReadDeadlines(bool may_commit) const {
    // Records that wait in the source would start no timer, and count towards no --commit-rows.
    const bool may_hold = context_.pending.records > 0 && options_.commit_rows == INT64_MAX;
    return {Millis(may_commit ? std::clamp<int64_t>(commit_due_ms_ - NowMs(), 0, kPatienceMs) : kPatienceMs),
            may_hold ? commit_due_ms_ - freshness_ms_ / 10 : 0};
  }

  void Read(bool may_commit) {
    if (feed_.Read(ReadDeadlines(may_commit))) {
      commit_due_ms_ = std::min(commit_due_ms_, NowMs() + freshness_ms_ - late_ms_);
    } else {
      late_ms_ = 0;
    }
  }

  void Stop() {
    feed_.Stop();
    give_up_ms_ = std::min(give_up_ms_, NowMs() + kStopGraceMs);
  }

  void DoWhatIsDue() {
    const int64_t now_ms = NowMs();
    if (options_.takes_commands && now_ms >= commands_due_ms_) {
      commands_due_ms_ = now_ms + CommandInterval(options_.freshness).count();
      if (destinations_.HasNewCommands()) Stop();
    }
    if (IsCommitDue()) {
      CommitOrPostpone();
    } else if (now_ms >= review_due_ms_) {
      feed_.Review();
      ScheduleCommits();
    }
  }

  bool IsCommitDue() const {
    if (NowMs() >= commit_due_ms_) return true;
    const int64_t records = context_.pending.records;
    if (records == 0) return false;
    // A feed without transactions ends its batches at the multiples of --commit-rows, however many commits came
    // between.
    const int64_t counted = records + (feed_.has_transactions() ? 0 : committed_records_ % options_.commit_rows);
    const bool is_counted_out = postponed_ ? records >= postponed_->retry_at_records : counted >= options_.commit_rows;
    return is_counted_out || IsFull();
  }

  // A feed with transactions commits a little early, so that its next transaction is less likely to spill.
  bool IsFull() const {
    return destinations_.pending_bytes() >= PendingBytesMax(environment_) / 4 * (feed_.has_transactions() ? 3 : 4);
  }

  void SpillIfFull() {
    if (destinations_.pending_bytes() < PendingBytesMax(environment_)) return;
    (*std::ranges::max_element(destinations_.all(), {}, &Destination::pending_bytes))->Spill();
    commit_due_ms_ = 0;
  }

  // A quiet table has no changes, and commits only to store its position. The more tables there are, the less often.
  int64_t QuietDueMs(Destination& destination) {
    const int64_t interval_ms = freshness_ms_ * (6 + std::ssize(destinations_.all()) / 10);
    return quiet_due_ms_.try_emplace(&destination, NowMs() + interval_ms).first->second;
  }

  // Sets the timers for what the feed has started or found without a Read.
  void ScheduleCommits() {
    review_due_ms_ = NowMs() + std::clamp<int64_t>(freshness_ms_, 1'000, 10'000);
    for (const auto& destination : destinations_.all()) {
      if (destination->has_changes()) {
        commit_due_ms_ = std::min(commit_due_ms_, NowMs() + freshness_ms_);
      } else if (feed_.IsBehind(*destination)) {
        commit_due_ms_ = std::min(commit_due_ms_, QuietDueMs(*destination));
      }
    }
  }

  // A source that repeats its changes may update a row that the table has deleted, and leave a value unchanged that is
  // then nowhere. The delete is repeated too, so the commit waits for it.
  void CommitOrPostpone() try { Commit(/*includes_quiet=*/false); } catch (const table::LostValue&) {
    const int64_t since_ms = postponed_ ? postponed_->since_ms : NowMs();
    const bool has_waited = !feed_.has_backlog() && NowMs() - since_ms >= kLostValueWaitMs;
    if (!feed_.repeats_changes() || IsFull() || has_waited) throw;
    postponed_ = {since_ms, 2 * context_.pending.records};
    commit_due_ms_ = NowMs() + std::clamp<int64_t>(freshness_ms_, 1'000, kLostValueWaitMs);
  }

  // Returns false if the feed turns out not to allow a commit now.
  bool Commit(bool includes_quiet) {
    const int64_t start_ms = NowMs();
    feed_.Review();
    const Feed::State state = feed_.state();
    if (state == Feed::State::kMidTransaction || state == Feed::State::kAborted) return false;
    std::vector<Destination*> due;
    for (const auto& one : destinations_.all()) {
      if (one->has_changes() || (feed_.IsBehind(*one) && (includes_quiet || start_ms >= QuietDueMs(*one))))
        due.push_back(one.get());
    }
    const std::optional<Cut> cut = feed_.CutFor(due);
    if (!cut) return false;

    const int64_t bytes = destinations_.pending_bytes();
    commit_due_ms_ = kNever;
    for (Destination* destination : Prepare(cut->side_tables)) CommitTogether({destination});
    for (const Cut::Round& round : cut->rounds) {
      const bool reads_ahead = !includes_quiet && &round == &cut->rounds.back() && feed_.has_backlog();
      const std::vector<Destination*> tables = Prepare(round);
      if (!cut->is_atomic) {
        CommitEach(tables, reads_ahead);
      } else if (!tables.empty()) {
        CommitTogether(tables);
        ++context_.committed.commits;
      }
    }
    postponed_.reset();
    CountCommitted();
    feed_.Acknowledge();
    ScheduleCommits();
    if (state != Feed::State::kEnded) ShrinkHeap(bytes);
    late_ms_ = std::min(NowMs() - start_ms, freshness_ms_ / 2);
    return true;
  }

  // Gives the tables of a round their positions.
  std::vector<Destination*> Prepare(const Cut::Round& round) {
    std::vector<Destination*> tables;
    for (const auto& [destination, positions] : round) {
      for (const auto& [key, position] : positions) destination->positions().Advance(key, position);
      quiet_due_ms_.erase(destination);
      tables.push_back(destination);
    }
    return tables;
  }

  void CommitTogether(const std::vector<Destination*>& tables) const {
    Destination::CommitTogether(tables);
    for (Destination* destination : tables) Announce(*destination);
  }

  void CommitEach(const std::vector<Destination*>& tables, bool reads_ahead) {
    const int helpers = CommittersFor(tables) - (reads_ahead ? 0 : 1);
    if (helpers > (committers_ ? committers_->size() : 0)) committers_ = std::make_unique<ThreadPool>(helpers);
    std::vector<Destination*> begun;
    for (Destination* destination : tables) {
      if (destination->BeginCommit(helpers > 0 ? committers_.get() : nullptr)) begun.push_back(destination);
    }
    if (reads_ahead) feed_.ReadAhead(ReadDeadlines(/*may_commit=*/false));
    std::exception_ptr lost_value;
    for (Destination* destination : begun) {
      try {
        destination->FinishCommit();
        ++context_.committed.commits;
        Announce(*destination);
      } catch (const table::LostValue&) {
        if (!lost_value) lost_value = std::current_exception();
      }
    }
    if (lost_value) std::rethrow_exception(lost_value);
  }

  // A commit to a remote store mostly waits, so more of those than there are cores run at a time.
  int CommittersFor(const std::vector<Destination*>& tables) const {
    constexpr int kRemoteCommitters = 8;
    const bool is_remote = std::ranges::any_of(tables, [&](Destination* destination) {
      const table::Table& table = destination->table();
      const std::string place =
          table.exists() ? table.metadata_location() : environment_.catalog.NewTableLocation(table.name());
      return place.empty() || environment_.store.RequestPool(place) != nullptr;  // Only a server chooses the place.
    });
    return std::min(static_cast<int>(tables.size()),
                    std::max(environment_.pool.size(), is_remote ? kRemoteCommitters : 0));
  }

  void Announce(Destination& destination) const {
    if (options_.on_commit) options_.on_commit(destination.table());
  }

  void CountCommitted() {
    const Report pending = std::exchange(context_.pending, {});
    for (const auto count :
         {&Report::records, &Report::skipped_tombstones, &Report::unmatched, &Report::filtered, &Report::rejected})
      context_.committed.*count += pending.*count;
    committed_records_ += pending.records;
    Count(Counter::kRecords, pending.records);
    Count(Counter::kRejects, pending.rejected);
  }

  // Once commits have become much smaller than they were, freed memory goes back to the system.
  void ShrinkHeap(int64_t commit_bytes) {
    largest_commit_bytes_ = std::max(largest_commit_bytes_, commit_bytes);
    if (largest_commit_bytes_ < 2 * commit_bytes + 16 * kMiB) return;
    largest_commit_bytes_ = commit_bytes;
    ReturnFreedMemory();
  }

  Feed& feed_;
  FeedContext& context_;
  const table::Environment& environment_ = context_.environment;
  DestinationSet& destinations_ = context_.destinations;
  const PipelineOptions& options_ = context_.options;
  const int64_t freshness_ms_ = options_.freshness.count();

  int64_t commit_due_ms_ = kNever;
  std::map<const Destination*, int64_t> quiet_due_ms_;
  int64_t review_due_ms_ = 0;
  int64_t commands_due_ms_ = 0;
  int64_t give_up_ms_ = kNever;
  // How long the next changes may have waited for the last commit. Slow commits still leave half the time for reading.
  int64_t late_ms_ = 0;
  std::optional<Postponed> postponed_;
  int64_t committed_records_ = 0;
  int64_t largest_commit_bytes_ = 0;
  // Not the shared pool, where a commit that waits for a store would hold up other pipelines.
  std::unique_ptr<ThreadPool> committers_;
};

}  // namespace

bool RunFeed(Feed& feed, FeedContext& context) try {
  return CommitLoop(feed, context).Run();
} catch (const Error& error) {
  if (feed.Recover(error)) return false;
  throw;
}

Millis CommandInterval(Millis freshness) { return std::clamp(freshness / 2, Millis(100), Millis(5'000)); }

// Committing to a partitioned table makes two more copies of its changes.
int64_t PendingBytesMax(const table::Environment& environment) {
  return std::min(environment.memory_bytes / 6, 256 * kMiB);
}

}  // namespace meltrun::ingest
