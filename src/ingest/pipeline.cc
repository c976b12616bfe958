#include "ingest/pipeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "base/machine.h"
#include "base/meter.h"
#include "base/units.h"
#include "ingest/traffic.h"

namespace meltrun::ingest {
namespace {

constexpr size_t kSliceBytesMax = 8 * kMiB;
constexpr size_t kSliceRowsMax = 8192;  // Its own records may yet widen the table.
// How long a pipeline that has caught up with its source waits for the change that makes a lost value needless.
constexpr int64_t kLostValueWaitMs = 30'000;

class Pipeline {
 public:
  Pipeline(Source& source, Router& router, const table::Environment& environment, const PipelineOptions& options,
           Report& report)
      : source_(source),
        router_(router),
        environment_(environment),
        options_(options),
        report_(report),
        before_(report) {}

  void Run() {
    do {
      ReadAhead();
      if (!ahead_.empty()) ApplyNext();
      const bool is_awaited = ahead_.empty() && !unread_.block && source_.awaits_commit();
      if (overwrites_) {
        HoldBack(is_awaited);
      } else {
        if (is_awaited) Commit(/*includes_quiet=*/true);
        if (IsCommitDue()) CommitOrPostpone();
      }
      if (options_.on_progress) options_.on_progress(before_.records + applied_, report_.commits);
    } while (!ahead_.empty() || unread_.block || !HasEnded());
    is_ending_ = true;
    if (!overwrites_ || (source_.ended() && !source_failure_)) Commit(/*includes_quiet=*/true);
    if (source_failure_) std::rethrow_exception(source_failure_);
  }

 private:
  struct Ahead {
    Slice slice;
    size_t bytes = 0;
    std::shared_ptr<const Router::Shares> dealt;
    std::vector<LayoutPtr> layouts;  // One for each share.
    std::future<std::vector<Decoded>> decoded;
  };

  // A commit that failed for a value that no row has.
  struct Postponed {
    int64_t since_ms;
    int64_t retry_at_applied;
  };

  int64_t NowMs() const { return environment_.clock.NowMs(); }
  bool HasEnded() const { return source_.ended() || source_failure_ || has_orders_ || options_.stop.stop_requested(); }

  // Even a null takes room, so short records for a wide table grow a thousandfold.
  size_t DecodedRowBytes() const {
    size_t width = 1;
    for (const auto& sink : router_.sinks()) width = std::max(width, sink->width());
    return 8 * width;
  }

  // A short lead keeps the threads busy and the blocks in the processor's cache. The rest is work for during a commit.
  void ReadAhead(bool is_committing = false) {
    const size_t most = is_committing ? window_ : std::min<size_t>(window_, 2L * environment_.pool.size());
    while (ahead_.size() < most && ahead_bytes_ < window_ * kUsualBlockBytes &&
           (unread_.block || ReadBlock(/*may_wait=*/ahead_.empty() && !is_committing))) {
      Ahead next{unread_};
      Slice& slice = next.slice;
      const size_t row_bytes = DecodedRowBytes();
      const size_t until_commit = options_.commit_rows - read_ % options_.commit_rows;
      slice.end =
          std::min(slice.end, slice.begin + std::min({until_commit, kSliceRowsMax, 1 + kSliceBytesMax / row_bytes}));
      read_ += static_cast<int64_t>(slice.end - slice.begin);
      for (size_t i = slice.begin; i < slice.end; ++i) next.bytes += slice.block->records[i].value.size();
      next.bytes = std::max(next.bytes, (slice.end - slice.begin) * row_bytes);
      ahead_bytes_ += next.bytes;
      unread_.begin = slice.end;
      if (unread_.begin == unread_.end) unread_ = {};
      next.dealt = std::make_shared<const Router::Shares>(router_.Deal(slice));
      for (const Router::Share& share : next.dealt->shares) next.layouts.push_back(share.sink->LayoutFor(*slice.block));
      const auto decode = [slice, dealt = next.dealt, layouts = next.layouts] {
        const Block& block = *slice.block;
        const int64_t start_ns = ThreadCpuNs();
        std::vector<Decoded> decoded;
        for (const auto& [share, layout] : std::views::zip(dealt->shares, layouts))
          decoded.push_back(DecodeWhatFits(*layout, block, share.records));
        CountTraffic(block, std::span(block.records).subspan(slice.begin, slice.end - slice.begin),
                     ThreadCpuNs() - start_ns);
        return decoded;
      };
      next.decoded =
          next.layouts.empty() ? std::async(std::launch::deferred, decode) : environment_.pool.Submit(decode);
      ahead_.push_back(std::move(next));
    }
  }

  bool ReadBlock(bool may_wait) {
    if (HasEnded()) return false;
    // So soon, a stop is noticed.
    const Millis patience(may_wait ? std::min<int64_t>(200, due_ms_ - NowMs()) : 0);
    try {
      if (options_.takes_orders && NowMs() >= orders_due_ms_) {
        orders_due_ms_ = NowMs() + OrderInterval(options_.freshness).count();
        has_orders_ = router_.HasNewOrders();
      }
      // Records that wait in the source would start no timer, and count towards no --commit-rows.
      const bool is_timed = applied_ > committed_ && options_.commit_rows == INT64_MAX;
      source_.MayHoldUntil(is_timed ? due_ms_ - options_.freshness.count() / 10 : 0);
      const auto block = has_orders_ ? nullptr : source_.Next(patience);
      if (!block && may_wait) late_ms_ = 0;
      if (block) unread_ = {block, 0, block->records.size()};
      return block != nullptr;
    } catch (const Error&) {
      source_failure_ = std::current_exception();  // It waits its turn behind the records read before it.
      return false;
    }
  }

  void ApplyNext() {
    Ahead next = std::move(ahead_.front());
    ahead_.pop_front();
    ahead_bytes_ -= next.bytes;
    Slice& slice = next.slice;
    const Block& block = *slice.block;
    if (block.is_first && slice.begin == 0) {
      for (const auto& sink : router_.sinks()) sink->ForgetDialect(block.stream);
    }
    std::optional<BadRecord> failure = next.dealt->failure;
    if (const auto& lost = options_.lost; lost && lost->stream == block.stream) {
      const size_t record = std::ranges::find(block.records, lost->offset, &Record::offset) - block.records.begin();
      if (record >= slice.begin && record < (failure ? failure->record : slice.end))
        failure = {static_cast<uint32_t>(record), lost->At(block.PlaceOf(record))};
    }
    std::vector<Sink::Plan> plans = Plan(next, failure);
    const std::vector<Router::Share>& shares = next.dealt->shares;
    for (size_t i = 0; i < plans.size(); ++i) {
      if (!overwrites_ && shares[i].sink->NeedsCommitBefore(plans[i])) Commit(/*includes_quiet=*/false);
    }
    if (failure) slice.end = failure->record;

    for (size_t i = 0; i < plans.size(); ++i) {
      const std::optional<BadRecord> refused = shares[i].sink->Apply(block, std::move(plans[i]));
      if (!refused) continue;
      // The tables before it have had all of theirs, and those after it none.
      if (plans.size() > 1) StopAt(*refused, block, /*may_commit=*/false);
      failure = refused;
      slice.end = refused->record;
    }
    if (!failure || slice.end > slice.begin || block.has_messages()) router_.Reach(slice);
    applied_ += static_cast<int64_t>(slice.end - slice.begin);
    unmatched_ += std::ranges::lower_bound(next.dealt->unmatched, slice.end) - next.dealt->unmatched.begin();
    if (failure) StopAt(*failure, block, /*may_commit=*/true);
    due_ms_ = std::min(due_ms_, NowMs() + options_.freshness.count() - late_ms_);
  }

  // Up to the first record that any table cannot take.
  std::vector<Sink::Plan> Plan(Ahead& next, std::optional<BadRecord>& failure) {
    const Block& block = *next.slice.block;
    const std::vector<Router::Share>& shares = next.dealt->shares;
    std::vector<Decoded> decoded = next.decoded.get();
    std::vector<Sink::Plan> plans;
    for (size_t i = 0; i < shares.size(); ++i) {
      const Sink::Plan& plan =
          plans.emplace_back(shares[i].sink->Prepare(block, shares[i].records, next.layouts[i], std::move(decoded[i])));
      if (plan.failure && (!failure || plan.failure->record < failure->record)) failure = plan.failure;
    }
    // Work done ahead is lost when a layout changes, so the lead grows only while they hold.
    const bool held = std::ranges::all_of(plans, [](const Sink::Plan& plan) { return plan.steps.size() == 1; });
    const int64_t most = std::min({environment_.memory_bytes / (32 * kMiB), 32L * environment_.pool.size(), 128L});
    window_ = held ? std::clamp<int64_t>(most, 1, 2 * static_cast<int64_t>(window_)) : 1;
    for (size_t i = 0; failure && i < shares.size(); ++i) {
      const auto& [sink, records] = shares[i];
      plans[i] = sink->Prepare(block, {records.begin(), std::ranges::lower_bound(records, failure->record)},
                               next.layouts[i], std::nullopt);
      if (const std::optional<BadRecord>& earlier = plans[i].failure) StopAt(*earlier, block, /*may_commit=*/false);
    }
    return plans;
  }

  [[noreturn]] void StopAt(const BadRecord& bad, const Block& block, bool may_commit) {
    is_ending_ = true;
    may_commit &= !overwrites_;
    if (may_commit) Commit(/*includes_quiet=*/true);
    const Error error = block.stream.starts_with("kafka:") ? WithWaysPast(bad, block) : bad.error;
    if (report_.records == 0 || !may_commit) throw Error(error);
    throw Error(error.what(),
                fmt::format("{}\nCommitted before it: {}. The same command continues from there.", error.hint(),
                            Counted(report_.records, "record")),
                error.kind());
  }

  Error WithWaysPast(const BadRecord& bad, const Block& block) const {
    const Error& error = bad.error;
    if (error.kind() != ErrorKind::kFailed && error.kind() != ErrorKind::kUnsafe) return error;
    const int64_t next = block.records[bad.record].offset + 1;
    const bool has_table =
        std::ranges::any_of(router_.sinks(), [](const auto& sink) { return sink->table().exists(); });
    const std::string hint = fmt::format(
        "{}{}{}To pass over this one: {}", error.hint(), error.hint().empty() ? "" : "\n",
        error.kind() == ErrorKind::kFailed ? "To keep such records aside and go on, use --on-error reject. " : "",
        has_table ? fmt::format("meltrun pipeline seek '{}' --topic {} --partition {} --to {} --forward-only",
                                router_.pipeline(), block.topic, block.partition, next)
                  : fmt::format("--start-from offsets:FILE, with {} for this partition", next));
    return Error(error.what(), hint, error.kind());
  }

  bool IsCommitDue() const {
    if (NowMs() >= due_ms_) return true;
    if (applied_ == committed_) return false;
    return (postponed_ ? applied_ >= postponed_->retry_at_applied : applied_ % options_.commit_rows == 0) || IsFull();
  }

  bool IsFull() const { return PendingBytes() >= PendingBytesMax(environment_); }

  // In place of the commits before the end of the input, which an overwrite must not make.
  void HoldBack(bool is_awaited) {
    due_ms_ = INT64_MAX;
    if (is_awaited) source_.Acknowledge({}, /*is_drained=*/true);
    if (!IsFull()) return;
    for (const auto& sink : router_.sinks()) sink->Spill();
  }

  // A source that replays its changes may update a row that the table has deleted, and leave a value unchanged that is
  // then nowhere. The delete is replayed too, so the commit waits for it.
  void CommitOrPostpone() try { Commit(/*includes_quiet=*/false, /*reads_on=*/true); } catch (const table::LostValue&) {
    const int64_t since_ms = postponed_ ? postponed_->since_ms : NowMs();
    if (IsFull() || (ahead_.empty() && NowMs() - since_ms >= kLostValueWaitMs)) throw;
    postponed_ = {since_ms, 2 * applied_ - committed_};
    due_ms_ = NowMs() + std::clamp<int64_t>(options_.freshness.count(), 1000, kLostValueWaitMs);
  }

  int64_t PendingBytes() const {
    int64_t bytes = 0;
    for (const auto& sink : router_.sinks()) bytes += sink->pending_bytes();
    return bytes;
  }

  // After a burst, the heap would keep its size for good.
  void ShrinkTo(int64_t committed_bytes) {
    largest_bytes_ = std::max(largest_bytes_, committed_bytes);
    if (is_ending_ || largest_bytes_ < 2 * committed_bytes + 16 * kMiB) return;
    largest_bytes_ = committed_bytes;
    ReturnFreedMemory();
  }

  void Commit(bool includes_quiet, bool reads_on = false) {
    const int64_t now_ms = NowMs();
    const int64_t quiet_ms = QuietInterval(options_.freshness, router_.sinks().size()).count();
    const int64_t bytes = PendingBytes();
    std::vector<Sink*> due;
    due_ms_ = INT64_MAX;
    for (const auto& sink : router_.sinks()) {
      if (!sink->has_rows() && (sink->bookmarks().reached().empty() || !sink->can_commit())) continue;
      const int64_t own_due_ms = quiet_due_ms_.try_emplace(sink.get(), now_ms + quiet_ms).first->second;
      if (includes_quiet || sink->has_rows() || now_ms >= own_due_ms || !Router::NewStreamsOf(*sink).empty()) {
        due.push_back(sink.get());
      } else {
        due_ms_ = std::min(due_ms_, own_due_ms);
      }
    }
    if (!due.empty()) source_.Confirm();
    // They come before any table, since each table vouches that the others have had what is theirs.
    for (Sink* sink : due) {
      if (sink->rejects() && sink->rejects()->Commit() && options_.on_commit)
        options_.on_commit(sink->rejects()->table());
    }
    router_.CommitInOrder(
        due, [&](const std::vector<Sink*>& sinks, bool is_last) { CommitEach(sinks, reads_on && is_last); });
    postponed_.reset();
    UpdateReport();
    source_.Acknowledge(router_.Settle(), /*is_drained=*/includes_quiet && !is_ending_);
    ShrinkTo(bytes);
    late_ms_ = std::min(NowMs() - now_ms, options_.freshness.count() / 2);
  }

  // A commit to a remote store mostly waits.
  int CommittersFor(const std::vector<Sink*>& sinks) const {
    constexpr int kRemoteCommitters = 8;
    const bool is_remote = std::ranges::any_of(sinks, [&](Sink* sink) {
      const table::Table& table = sink->table();
      const std::string place =
          table.exists() ? table.metadata_location() : environment_.catalog.NewTableLocation(table.name());
      return place.empty() || environment_.store.RequestPool(place) != nullptr;  // Only a server chooses the place.
    });
    return std::min(static_cast<int>(sinks.size()),
                    std::max(environment_.pool.size(), is_remote ? kRemoteCommitters : 0));
  }

  void CommitEach(const std::vector<Sink*>& sinks, bool reads_on) {
    reads_on &= !ahead_.empty();
    const int helpers = CommittersFor(sinks) - (reads_on ? 0 : 1);
    if (helpers > (committers_ ? committers_->size() : 0)) committers_ = std::make_unique<ThreadPool>(helpers);
    std::vector<Sink*> begun;
    for (Sink* sink : sinks) {
      quiet_due_ms_.erase(sink);
      if (sink->BeginCommit(helpers > 0 ? committers_.get() : nullptr)) begun.push_back(sink);
    }
    if (reads_on) ReadAhead(/*is_committing=*/true);
    std::exception_ptr lost_value;
    for (Sink* sink : begun) {
      try {
        sink->FinishCommit();
      } catch (const table::LostValue&) {
        if (!lost_value) lost_value = std::current_exception();
        continue;
      }
      ++report_.commits;
      if (options_.on_commit) options_.on_commit(sink->table());
    }
    if (lost_value) std::rethrow_exception(lost_value);
  }

  void UpdateReport() {
    committed_ = applied_;
    const Report last = std::exchange(report_, before_);
    report_.commits = last.commits;
    report_.records += applied_;
    report_.unmatched += unmatched_;
    for (const auto& sink : router_.sinks()) {
      report_.skipped_tombstones += sink->counts().skipped_tombstones;
      report_.filtered += sink->counts().filtered_rows;
      report_.rejected += sink->counts().rejected;
    }
    Count(Counter::kRecords, report_.records - last.records);
    Count(Counter::kRejects, report_.rejected - last.rejected);
  }

  Source& source_;
  Router& router_;
  const table::Environment& environment_;
  const PipelineOptions& options_;
  Report& report_;
  const Report before_;
  const bool overwrites_ = std::ranges::any_of(router_.sinks(), &Sink::overwrites);

  Slice unread_;
  std::deque<Ahead> ahead_;
  size_t ahead_bytes_ = 0;
  size_t window_ = 1;  // In usual blocks.
  std::exception_ptr source_failure_;
  int64_t orders_due_ms_ = 0;
  bool has_orders_ = false;
  bool is_ending_ = false;

  int64_t read_ = 0;
  int64_t applied_ = 0;
  int64_t committed_ = 0;
  int64_t unmatched_ = 0;
  int64_t largest_bytes_ = 0;
  int64_t due_ms_ = INT64_MAX;
  // How long the next records may have waited for the last commit. Slow commits still leave half the time for reading.
  int64_t late_ms_ = 0;
  std::optional<Postponed> postponed_;
  std::map<const Sink*, int64_t> quiet_due_ms_;
  // Not the shared pool, where a commit that waits for a store would hold up other pipelines.
  std::unique_ptr<ThreadPool> committers_;
};

}  // namespace

void RunPipeline(Source& source, Router& router, const table::Environment& environment, const PipelineOptions& options,
                 Report& report) {
  Pipeline(source, router, environment, options, report).Run();
}

std::map<const Sink*, iceberg::Type> PreviewColumns(Source& source, Router& router) {
  constexpr int kBlocksMax = 20;
  std::map<const Sink*, iceberg::Type> columns;
  std::set<const Sink*> fed;
  for (int blocks = 0; blocks < kBlocksMax && !source.ended();) {
    if (source.awaits_commit()) source.Acknowledge({}, /*is_drained=*/true);
    const std::shared_ptr<const Block> block = source.Next(Millis(200));
    if (!block || block->records.empty()) continue;
    ++blocks;
    const Router::Shares dealt = router.Deal({block, 0, block->records.size()});
    if (dealt.failure) throw Error(dealt.failure->error);
    for (const auto& [sink, records] : dealt.shares) {
      if (records.empty() || !fed.insert(sink).second) continue;
      columns[sink] = sink->Preview(*block, records);
    }
  }
  for (const auto& sink : router.sinks()) columns.try_emplace(sink.get(), sink->row());
  return columns;
}

Millis OrderInterval(Millis freshness) { return std::clamp(freshness / 2, Millis(100), Millis(5'000)); }

Millis QuietInterval(Millis freshness, size_t tables) { return freshness * static_cast<int64_t>(6 + tables / 10); }

// Committing to a partitioned table makes two more copies of it.
int64_t PendingBytesMax(const table::Environment& environment) {
  return std::min(environment.memory_bytes / 6, 256 * kMiB);
}

}  // namespace meltrun::ingest
