#include "pipeline/commit_loop.h"

#include <algorithm>

#include "base/machine.h"
#include "base/meter.h"
#include "base/units.h"
#include "pipeline/commit_schedule.h"
#include "pipeline/cut_committer.h"
#include "pipeline/reader_link.h"

namespace meltrun::ingest {
namespace {

// The longest wait for the source, and so the longest delay before a stop request is seen.
constexpr int64_t kPatienceMs = 200;
// How long a pipeline that is asked to stop waits for the transaction that it is reading.
constexpr int64_t kStopGraceMs = 2'000;
// How long a pipeline that has caught up with its source waits for the change that makes a lost value needless.
constexpr int64_t kLostValueWaitMs = 30'000;

class CommitLoop {
 public:
  CommitLoop(Feed& feed, FeedContext& context) : feed_(feed), context_(context) {}

  bool Run() {
    using enum Feed::State;
    feed_.Start();
    ScheduleCommits();
    for (Feed::State state = feed_.state(); state != kAborted; state = feed_.state()) {
      if (state == kEnded || state == kNeedsCommit) {
        if (Commit(nullptr, /*includes_quiet=*/true) && state == kEnded) break;
        continue;
      }
      if (state == kMidTransaction && NowMs() >= give_up_ms_) break;
      Read(/*may_commit=*/state == kConsistent);
      if (feed_.state() == kMidTransaction) SpillIfFull();
      if (feed_.state() == kConsistent) DoWhatIsDue();
      if (feed_.state() == kConsistent) readers_.Serve(commit_for_readers_);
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
    const int64_t due_ms = schedule_.next_due_ms();
    // Records that wait in the source would start no timer, and count towards no --commit-rows.
    const bool may_hold = context_.pending.records > 0 && options_.commit_rows == INT64_MAX;
    return {Millis(may_commit ? std::clamp<int64_t>(due_ms - NowMs(), 0, kPatienceMs) : kPatienceMs),
            may_hold ? due_ms - freshness_ms_ / 10 : 0};
  }

  void Read(bool may_commit) {
    const bool has_changes = feed_.Read(readers_.Adjust(ReadDeadlines(may_commit)));
    readers_.NoteRead(has_changes);
    if (has_changes) {
      schedule_.NoteChange(NowMs() - late_ms_);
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
    if (now_ms >= schedule_.all_due_ms() || IsCountedOut()) {
      CommitOrPostpone(nullptr);
    } else if (context_.pending.records > 0 && IsFull()) {
      CommitOrPostpone(context_.follows ? LargeTables() : nullptr);
    } else if (feed_.is_at_risk() && now_ms >= risk_due_ms_) {
      risk_due_ms_ = now_ms + options_.review_interval().count();
      CommitOrPostpone(nullptr, /*includes_quiet=*/true);
    } else if (now_ms >= schedule_.read_due_ms()) {
      schedule_.NoteReadCommitted();
      CommitOrPostpone(std::bind_front(&ReaderLink::IsRead, &readers_));
    } else if (now_ms >= review_due_ms_) {
      feed_.Review();
      ScheduleCommits();
    }
  }

  // Whether --commit-rows asks for a commit.
  bool IsCountedOut() const {
    const int64_t records = context_.pending.records;
    if (records == 0) return false;
    // A feed without transactions ends its batches at the multiples of --commit-rows, however many commits came
    // between.
    const int64_t counted = records + (feed_.has_transactions() ? 0 : committed_records_ % options_.commit_rows);
    return postponed_ ? records >= postponed_->retry_at_records : counted >= options_.commit_rows;
  }

  // The tables with at least half of the average waiting bytes. Committing those frees at least half of the memory, and
  // spares the slow tables beside a busy one.
  TableChoice LargeTables() const {
    const int64_t least = destinations_.pending_bytes() / (2 * std::max<int64_t>(1, std::ssize(destinations_.all())));
    return [least](const Destination& table) { return table.pending_bytes() >= least; };
  }

  // A feed with transactions commits a little early, so that its next transaction is less likely to spill.
  bool IsFull() const {
    return destinations_.pending_bytes() >= PendingBytesMax(environment_) / 4 * (feed_.has_transactions() ? 3 : 4);
  }

  void SpillIfFull() {
    if (destinations_.pending_bytes() < PendingBytesMax(environment_)) return;
    (*std::ranges::max_element(destinations_.all(), {}, &Destination::pending_bytes))->Spill();
    schedule_.SetDue(0);
  }

  // Sets the timers for what the feed has started or found without a Read.
  void ScheduleCommits() {
    review_due_ms_ = NowMs() + std::max<int64_t>(options_.review_interval().count(), 1'000);
    for (const auto& destination : destinations_.all()) {
      if (destination->has_changes()) {
        schedule_.NoteChange(NowMs());
      } else if (feed_.IsBehind(*destination)) {
        schedule_.NoteQuiet(NowMs());
      }
    }
  }

  // A source that repeats its changes may update a row that the table has deleted, and leave a value unchanged that is
  // then nowhere. The delete is repeated too, so the commit waits for it.
  bool CommitOrPostpone(const TableChoice& choice, bool includes_quiet = false) try {
    return Commit(choice, includes_quiet || schedule_.AreQuietDue(NowMs()));
  } catch (const table::LostValue&) {
    const int64_t since_ms = postponed_ ? postponed_->since_ms : NowMs();
    const bool has_waited = !feed_.has_backlog() && NowMs() - since_ms >= kLostValueWaitMs;
    if (!feed_.repeats_changes() || IsFull() || has_waited) throw;
    postponed_ = {since_ms, 2 * context_.pending.records};
    schedule_.SetDue(NowMs() + std::max<int64_t>(options_.review_interval().count(), 1'000));
    return false;
  }

  // Commits the tables with changes that `choice` chooses. If that is null, or the source has transactions, it commits
  // all of them. Returns false if the feed turns out not to allow a commit now.
  bool Commit(const TableChoice& choice, bool includes_quiet) {
    const int64_t start_ms = NowMs();
    feed_.Review();
    const Feed::State state = feed_.state();
    if (state == Feed::State::kMidTransaction || state == Feed::State::kAborted) return false;
    const bool takes_all = !choice || feed_.has_transactions() || state != Feed::State::kConsistent;
    std::vector<Destination*> due;
    for (const auto& one : destinations_.all()) {
      if (one->has_changes() ? takes_all || choice(*one) : includes_quiet && feed_.IsBehind(*one))
        due.push_back(one.get());
    }
    const std::optional<Cut> cut = feed_.CutFor(due);
    if (!cut) return false;

    const int64_t bytes = destinations_.pending_bytes();
    const auto read_ahead = [&] { feed_.ReadAhead(ReadDeadlines(/*may_commit=*/false)); };
    readers_.BeforeCommit(*cut);
    if (takes_all) schedule_.NoteAllCommitted();
    committer_.Commit(*cut,
                      state == Feed::State::kConsistent && feed_.has_backlog() ? read_ahead : std::function<void()>());
    if (std::ranges::none_of(destinations_.all(), &Destination::has_changes)) {
      schedule_.NoteAllCommitted();
      schedule_.NoteRound(feed_.has_transactions());
      postponed_.reset();
    }
    if (includes_quiet) schedule_.NoteQuietCommitted();
    readers_.AfterCommit(*cut);
    CountCommitted();
    feed_.Acknowledge();
    ScheduleCommits();
    if (state != Feed::State::kEnded) ShrinkHeap(bytes);
    late_ms_ = std::min(NowMs() - start_ms, freshness_ms_ / 2);
    return true;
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

  CommitSchedule schedule_{options_};
  CutCommitter committer_{context_};
  ReaderLink readers_{feed_, context_};
  const ReaderLink::Commit commit_for_readers_ = [this](const TableChoice& choice) {
    return !postponed_ && CommitOrPostpone(choice, /*includes_quiet=*/!choice);
  };

  int64_t review_due_ms_ = 0;
  int64_t commands_due_ms_ = 0;
  int64_t risk_due_ms_ = 0;  // A source that stays at risk causes a commit only so often.
  int64_t give_up_ms_ = CommitSchedule::kNever;
  // How long the next changes may have waited for the last commit. Slow commits still leave half the time for reading.
  int64_t late_ms_ = 0;
  std::optional<Postponed> postponed_;
  int64_t committed_records_ = 0;
  int64_t largest_commit_bytes_ = 0;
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
