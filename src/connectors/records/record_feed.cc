#include "connectors/records/record_feed.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/meter.h"
#include "base/units.h"
#include "connectors/records/traffic.h"

namespace meltrun::ingest {
namespace {

constexpr size_t kSliceBytesMax = 8 * kMiB;
constexpr size_t kSliceRowsMax = 8192;  // A slice's own records may yet widen the table.

// Decodes each share of a slice, up to its first record that needs another layout. It runs on the thread pool.
std::vector<Decoded> DecodeShares(const Slice& slice, const Router::Dispatched& dispatched,
                                  const std::vector<LayoutPtr>& layouts) {
  const Block& block = *slice.block;
  const int64_t start_ns = ThreadCpuNs();
  std::vector<Decoded> decoded;
  for (const auto& [share, layout] : std::views::zip(dispatched.shares, layouts))
    decoded.push_back(DecodeWhatFits(*layout, block, share.records));
  CountTraffic(block, std::span(block.records).subspan(slice.begin, slice.end - slice.begin), ThreadCpuNs() - start_ns);
  return decoded;
}

}  // namespace

RecordFeed::RecordFeed(FeedContext& context, std::vector<RecordRoute> routes, std::shared_ptr<Source> source,
                       Hooks hooks)
    : context_(context),
      hooks_(std::move(hooks)),
      router_(context.environment, context.destinations, std::move(routes)),
      source_(std::move(source)) {}

Feed::State RecordFeed::state() const {
  if (bad_record_) return State::kEnded;
  if (!overwrites_ && (is_blocked_ || (is_drained() && source_->awaits_commit()))) return State::kNeedsCommit;
  if (!is_drained() || !has_stopped_reading()) return overwrites_ ? State::kMidTransaction : State::kConsistent;
  return !overwrites_ || (source_->ended() && !source_failure_) ? State::kEnded : State::kAborted;
}

bool RecordFeed::Read(const Deadlines& deadlines) {
  if (overwrites_ && is_drained() && source_->awaits_commit()) source_->Acknowledge({}, /*is_drained=*/true);
  // A short lead keeps the threads busy and the blocks in the processor's cache. The rest is work for during a commit.
  DecodeAhead(std::min<size_t>(window_, 2L * context_.environment.pool.size()), deadlines);
  if (ahead_.empty()) return false;
  Batch& next = ahead_.front();
  if (next.decoded.valid()) {
    Plan(next);
    for (const auto& [share, plan] : std::views::zip(next.dispatched->shares, next.plans))
      is_blocked_ |= !overwrites_ && share.table->NeedsCommitBefore(plan);
    if (is_blocked_) return true;
  }
  ahead_bytes_ -= next.bytes;
  Apply(std::move(next));
  ahead_.pop_front();
  return true;
}

void RecordFeed::DecodeAhead(size_t batches_max, const Deadlines& deadlines) {
  while (ahead_.size() < batches_max && ahead_bytes_ < window_ * kUsualBlockBytes &&
         (unread_.block || ReadBlock(deadlines))) {
    // Even a null takes room, so short records for a wide table grow a thousandfold.
    size_t row_bytes = 8;
    for (const auto& table : router_.tables()) row_bytes = std::max(row_bytes, 8 * table->width());
    const int64_t commit_rows = context_.options.commit_rows;
    const size_t until_commit = commit_rows - records_read_ % commit_rows;

    Batch next{unread_, blocks_read_};
    Slice& slice = next.slice;
    slice.end =
        std::min(slice.end, slice.begin + std::min({until_commit, kSliceRowsMax, 1 + kSliceBytesMax / row_bytes}));
    records_read_ += static_cast<int64_t>(slice.end - slice.begin);
    for (size_t i = slice.begin; i < slice.end; ++i) next.bytes += slice.block->records[i].value.size();
    next.bytes = std::max(next.bytes, (slice.end - slice.begin) * row_bytes);
    ahead_bytes_ += next.bytes;
    unread_.begin = slice.end;
    if (unread_.begin == unread_.end) unread_ = {};

    next.dispatched = std::make_shared<const Router::Dispatched>(router_.Dispatch(slice));
    for (const Router::Share& share : next.dispatched->shares)
      next.layouts.push_back(share.table->LayoutFor(*slice.block));
    const auto decode = [slice, dispatched = next.dispatched, layouts = next.layouts] {
      return DecodeShares(slice, *dispatched, layouts);
    };
    next.decoded =
        next.layouts.empty() ? std::async(std::launch::deferred, decode) : context_.environment.pool.Submit(decode);
    ahead_.push_back(std::move(next));
  }
}

// It waits for the source only if there is nothing else to do.
bool RecordFeed::ReadBlock(const Deadlines& deadlines) try {
  if (has_stopped_reading()) return false;
  source_->MayHoldUntil(deadlines.hold_until_ms);
  const auto block = source_->Next(ahead_.empty() ? deadlines.patience : Millis(0));
  if (!block) return false;
  unread_ = {block, 0, block->records.size()};
  ++blocks_read_;
  return true;
} catch (const Error&) {
  source_failure_ = std::current_exception();
  return false;
}

// Plans each share, up to the first record that any table cannot take.
void RecordFeed::Plan(Batch& batch) {
  const Slice& slice = batch.slice;
  const Block& block = *slice.block;
  if (block.is_first && slice.begin == 0) {
    for (const auto& table : router_.tables()) table->ForgetDialect(block.stream);
  }
  std::optional<BadRecord>& failure = batch.failure = batch.dispatched->failure;
  if (const auto lost = hooks_.lost_value ? *hooks_.lost_value : std::nullopt; lost && lost->stream == block.stream) {
    const size_t record = std::ranges::find(block.records, lost->offset, &Record::offset) - block.records.begin();
    if (record >= slice.begin && record < (failure ? failure->record : slice.end))
      failure = {static_cast<uint32_t>(record), lost->At(block.PlaceOf(record))};
  }
  const std::vector<Router::Share>& shares = batch.dispatched->shares;
  std::vector<Decoded> decoded = batch.decoded.get();
  for (size_t i = 0; i < shares.size(); ++i) {
    const TableDecoder::Plan& plan = batch.plans.emplace_back(
        shares[i].table->Prepare(block, shares[i].records, batch.layouts[i], std::move(decoded[i])));
    if (plan.failure && (!failure || plan.failure->record < failure->record)) failure = plan.failure;
  }
  // Work done ahead is lost when a layout changes, so the window grows only while the layouts stay the same.
  const bool is_steady = std::ranges::all_of(batch.plans, [](const auto& plan) { return plan.steps.size() == 1; });
  const table::Environment& environment = context_.environment;
  const int64_t window_max = std::min({environment.memory_bytes / (32 * kMiB), 32L * environment.pool.size(), 128L});
  window_ = is_steady ? std::clamp<int64_t>(window_max, 1, 2 * static_cast<int64_t>(window_)) : 1;
  for (size_t i = 0; failure && i < shares.size(); ++i) {
    const auto& [table, records] = shares[i];
    batch.plans[i] = table->Prepare(block, {records.begin(), std::ranges::lower_bound(records, failure->record)},
                                    batch.layouts[i], std::nullopt);
    if (const std::optional<BadRecord>& earlier = batch.plans[i].failure) throw ErrorAt(*earlier, block);
  }
}

void RecordFeed::Apply(Batch batch) {
  Slice& slice = batch.slice;
  const Block& block = *slice.block;
  std::optional<BadRecord>& failure = batch.failure;
  for (auto&& [share, plan] : std::views::zip(batch.dispatched->shares, batch.plans)) {
    const std::optional<BadRecord> refused = share.table->Apply(block, std::move(plan), context_.pending);
    // The tables before this one have had all of their records and those after it none, so nothing can be committed.
    if (refused && batch.plans.size() > 1) throw ErrorAt(*refused, block);
    if (refused) failure = refused;
    if (Rejects* rejects = share.table->rejects()) rejects->Flush();
  }
  if (failure && overwrites_) throw ErrorAt(*failure, block);
  if (failure) slice.end = failure->record;
  if (!failure || slice.end > slice.begin || block.has_messages()) router_.AdvancePast(slice);
  const std::vector<uint32_t>& unmatched = batch.dispatched->unmatched;
  context_.pending.records += static_cast<int64_t>(slice.end - slice.begin);
  context_.pending.unmatched += std::ranges::lower_bound(unmatched, slice.end) - unmatched.begin();
  if (failure) bad_record_ = [this, bad = *failure, block = slice.block] { return ErrorAt(bad, *block); };
}

Error RecordFeed::ErrorAt(const BadRecord& bad, const Block& block) const {
  return hooks_.add_remedies ? hooks_.add_remedies(bad, block) : bad.error;
}

std::optional<Cut> RecordFeed::CutFor(const std::vector<Destination*>& due) {
  is_awaited_cut_ = state() == State::kNeedsCommit && !is_blocked_;
  router_.RequireRulesMatch(/*has_ended=*/source_->ended() && is_drained());
  Cut cut = router_.CutFor(due);
  if (!std::ranges::all_of(cut.rounds, &Cut::Round::empty)) source_->Confirm();
  return cut;
}

void RecordFeed::Acknowledge() {
  is_blocked_ = false;
  source_->Acknowledge(router_.NoteCommitted(), is_awaited_cut_);
}

std::function<bool()> RecordFeed::MarkEnd() {
  std::function<bool()> has_returned_all = source_->MarkEnd();
  if (!has_returned_all) return nullptr;
  return [this, has_returned_all = std::move(has_returned_all), last_block = std::optional<int64_t>()] mutable {
    if (!last_block && has_returned_all()) last_block = blocks_read_;
    const int64_t first_unapplied =
        !ahead_.empty() ? ahead_.front().block_number : blocks_read_ + (unread_.block ? 0 : 1);
    return last_block && first_unapplied > *last_block;
  };
}

// Only the records of a backlog say anything, since a producer may give a record any time.
std::optional<int64_t> RecordFeed::source_time_ms() const {
  if (ahead_.empty() || ahead_.front().slice.begin == ahead_.front().slice.end) return std::nullopt;
  const Slice& next = ahead_.front().slice;
  const int64_t time_ms = next.block->records[next.begin].timestamp_ms;
  return time_ms > 0 ? std::optional(time_ms) : std::nullopt;
}

bool RecordFeed::Close() {
  if (const int64_t records = context_.committed.records; bad_record_ && records > 0) {
    throw bad_record_().With(Remedy::Advice(
        fmt::format("Committed before it: {}. The same command continues from there.", Counted(records, "record"))));
  }
  if (bad_record_) throw bad_record_();
  if (source_failure_) std::rethrow_exception(source_failure_);
  if (!source_->ended() || !hooks_.on_end) return source_->ended();
  hooks_.on_end();
  return false;
}

// Only a commit finds that a value is lost. The next attempt can stop at that record, with all before it committed.
bool RecordFeed::Recover(const Error& error) {
  if (hooks_.lost_value == nullptr) return false;
  const std::optional<table::LostValue> known = std::exchange(*hooks_.lost_value, std::nullopt);
  const auto* lost = dynamic_cast<const table::LostValue*>(&error);
  if (lost == nullptr || (known && known->stream == lost->stream && known->offset <= lost->offset)) return false;
  *hooks_.lost_value = *lost;
  return true;
}

Connector::Previews RecordFeed::Preview() {
  constexpr int kBlocksMax = 20;
  Start();
  std::map<const TableDecoder*, iceberg::Type> columns;
  for (int blocks = 0; blocks < kBlocksMax && !source_->ended();) {
    if (source_->awaits_commit()) source_->Acknowledge({}, /*is_drained=*/true);
    const std::shared_ptr<const Block> block = source_->Next(Millis(200));
    if (!block || block->records.empty()) continue;
    ++blocks;
    const Router::Dispatched dispatched = router_.Dispatch({block, 0, block->records.size()});
    if (dispatched.failure) throw Error(dispatched.failure->error);
    for (const auto& [table, records] : dispatched.shares) {
      if (!records.empty() && !columns.contains(table)) columns[table] = table->Preview(*block, records);
    }
  }
  Connector::Previews previews;
  for (const auto& table : router_.tables()) {
    Destination& destination = table->destination();
    previews.emplace_back(&destination, columns.try_emplace(table.get(), destination.row()).first->second);
  }
  return previews;
}

}  // namespace meltrun::ingest
