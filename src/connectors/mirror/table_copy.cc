#include "connectors/mirror/table_copy.h"

#include "catalog/metering.h"
#include "iceberg/evolution.h"
#include "pipeline/commit_loop.h"
#include "table/write/replace_rows.h"
#include "transform/metadata_columns.h"

namespace meltrun::ingest::mirror {
namespace {

// Each connection gets at least this many ranges of a table. A crash loses the ranges that are being read or wait for a
// commit, and so only a few percent of the table.
constexpr int64_t kRoundsMin = 32;
// The longest that a copy goes without a commit while the log grows, since the source keeps the log that long.
constexpr int64_t kCheckpointMs = 30'000;
// Files that no snapshot has may be cleaned up, though only after a day.
constexpr int64_t kUnstagedMs = 600'000;
// The source keeps its log no longer than this for a copy that cannot go on. A restart then begins the copy anew.
constexpr int64_t kStuckLogMs = 300'000;
// A busy table may fill its queue again during every commit. After so many, the handover takes what there is.
constexpr int kBacklogRoundsMax = 3;
// How long the source keeps its log for a copy from the table's own files, so that a restart need not read the source.
constexpr int64_t kRewriteLogMs = 900'000;
constexpr int64_t kPauseMinMs = 25;

// Old rows could not be told apart by another key.
std::optional<Error> ObjectionToKey(const table::Table& table, const TransformChain& transforms,
                                    const table::Renames& renames) {
  std::vector<std::string> stored = table::KeyColumns(table.metadata());
  std::erase(stored, table::kValidToColumn);
  const RowSchema& output = transforms.output();
  const auto stays = [&](const std::string& name) {
    const std::string now = table::NameAfter(renames, name);
    return std::ranges::contains(output.key, now) &&
           CanWiden(table.metadata().schema().row.Child(name)->type, output.row.Child(now)->type);
  };
  if (stored.size() == output.key.size() && std::ranges::all_of(stored, stays)) return std::nullopt;
  return Error("its source has another key now, or one of another type, and it keeps old rows by the former one",
               "To keep those and start anew, give the table another name with meltrun table rename.",
               ErrorKind::kUnsafe);
}

// Each read has its own buffers for the file that it writes.
table::Environment EnvironmentOfReads(table::Environment environment, const CopySizes& sizes) {
  environment.memory_bytes = std::min(environment.memory_bytes, kGiB) * environment.pool.size() /
                             std::max(sizes.connections, environment.pool.size());
  return environment;
}

}  // namespace

TableCopy::TableCopy(const FeedContext& context, Destination& destination, RowSchema input, CopyPlan plan,
                     const CopySizes& sizes)
    : environment_(EnvironmentOfReads(context.environment, sizes)),
      name_(destination.name()),
      route_(destination.route()),
      store_state_(destination.store_state()),
      follows_(context.follows),
      input_(std::move(input)),
      plan_(std::move(plan)),
      sizes_(sizes),
      is_merged_(route_.write.merge.keeps_old_rows() && destination.table().current_snapshot() != nullptr),
      objection_(is_merged_ ? ObjectionToKey(destination.table(), {route_.transforms, input_}, plan_.renames)
                            : std::nullopt),
      branch_(destination.table(), plan_.resumes.has_value(), std::bind_front(&TableCopy::Annotate, this)),
      replay_(*environment_.spill, {route_.transforms, input_}),
      checkpoint_(
          plan_.resumes.value_or(Checkpoint{.applied = plan_.start, .can_resume = !is_one_read_ && !hides_key_})),
      stored_checkpoint_(plan_.resumes ? plan_.resumes->ToJson() : Json()),
      checkpoint_due_ms_(start_ms_ + kCheckpointMs),
      ranges_end_(checkpoint_.read_until),
      needs_log_from_(checkpoint_.can_resume ? plan_.start.offset : INT64_MAX),
      rows_(checkpoint_.rows) {}

TableCopy::Job TableCopy::MakeJob(std::function<void()> work) {
  ++running_jobs_;
  return [self = shared_from_this(), work = std::move(work)] {
    std::exception_ptr failure;
    try {
      const Charging charging(catalog::MeterFor(self->name_));
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    const std::scoped_lock lock(self->mutex_);
    --self->running_jobs_;
    if (!self->failure_) self->failure_ = failure;
  };
}

// Runs work that may be tried again, and returns false if it is to be. The pause grows with each failure in a row, and
// is long enough that failed work takes little of the source's time.
bool TableCopy::Attempt(const std::function<void()>& work) {
  const int64_t start_ms = NowMs();
  try {
    work();
    const std::scoped_lock lock(mutex_);
    if (std::ranges::none_of(ranges_, &Range::has_failed)) ForgetTrouble();
    return true;
  } catch (const CopyAgain&) {
    throw;
  } catch (const Error& error) {
    const bool is_interrupted = dynamic_cast<const Interrupted*>(&error) != nullptr;
    const bool is_transient = is_interrupted || error.kind() == ErrorKind::kOutage;
    if (error.kind() == ErrorKind::kInternal || (!follows_ && !is_interrupted)) throw;
    const std::scoped_lock lock(mutex_);
    if (is_one_read_ && has_begun_) {
      if (is_transient) throw Interrupted(error.what(), error.hint());
      throw;
    }
    if (!trouble_) trouble_since_ms_ = start_ms;
    trouble_ = is_transient ? error.As(ErrorKind::kOutage) : error;
    const int64_t pause_ms = kPauseMinMs << std::min(failures_in_a_row_++, is_interrupted ? 5 : 10);
    retry_ms_ = NowMs() + std::max(pause_ms, is_transient ? 0 : 4 * (NowMs() - start_ms));
    return false;
  }
}

void TableCopy::ForgetTrouble() {
  trouble_.reset();
  failures_in_a_row_ = 0;
}

Offset TableCopy::ranges_end() const { return is_one_read_ ? 0 : is_read() ? ranges_end_ : INT64_MAX; }

bool TableCopy::HasUncertainUpdates() const {
  const auto is_uncertain = [&](const PartialUpdate& update) { return replay_.IsUncertain(update, ranges_end()); };
  return std::ranges::any_of(queue_.chunks(), [&](const ChangeQueue::Chunk& chunk) {
    return std::ranges::any_of(chunk.partial_updates, is_uncertain);
  });
}

bool TableCopy::HasUnfinishedUpkeep() const {
  if (!layout_ || replay_.needs_rows() || (is_staged_ && !written_.empty())) return true;
  if (!is_read()) return is_one_read_ && !written_.empty();
  const bool has_backlog =
      queue_.bytes() + replay_.bytes() > sizes_.handover_bytes && !plan_.repair && backlog_rounds_ < kBacklogRoundsMax;
  return has_backlog || HasUncertainUpdates() || (is_staged_ && !has_committed_);
}

TableCopy::Job TableCopy::NextUpkeepJob() {
  const std::scoped_lock lock(mutex_);
  if (is_over() || is_in_upkeep_) return nullptr;
  if (NowMs() < checkpoint_due_ms_ && (NowMs() < retry_ms_ || !HasUnfinishedUpkeep())) return nullptr;
  is_in_upkeep_ = true;
  return MakeJob([this] {
    Upkeep();
    const std::scoped_lock lock(mutex_);
    is_in_upkeep_ = false;
  });
}

// Plans the ranges at first. Then it applies the changes that it can, and commits to the branch if that is due.
void TableCopy::Upkeep() {
  const bool is_timed = NowMs() >= checkpoint_due_ms_;
  if (is_timed) checkpoint_due_ms_ = NowMs() + kCheckpointMs;
  if (!writer_) {
    // While planning has to wait, the changes are still dropped from time to time.
    const bool is_planned = Attempt([&] { Plan(); });
    if (is_planned || !is_timed || plan_.resumes) return;
  }

  std::unique_lock lock(mutex_);
  const auto has_transactions = [](const ChangeQueue::Chunk& chunk) { return !chunk.transactions.empty(); };
  const bool needs_snapshot = std::ranges::any_of(queue_.chunks(), has_transactions) && !(is_one_read_ && has_begun_);
  lock.unlock();
  SourceSnapshot present{.sees = [](const Transaction&) { return false; }};
  if (needs_snapshot && !Attempt([&] { present = plan_.source->Snapshot(); })) return;

  lock.lock();
  const std::deque<ChangeQueue::Chunk> chunks = TakeChunks(present);
  if (!chunks.empty()) checkpoint_.applied = chunks.back().end.value_or(checkpoint_.applied);
  // Before the first read, the changes are dropped, as every read will see them.
  if (!has_begun_) {
    if (needs_log_from_ != INT64_MAX) needs_log_from_ = checkpoint_.applied.offset;
    applied_ms_ = NowMs();
    return;
  }
  const Offset end = ranges_end();
  const bool was_read = is_read();
  if (was_read && chunks.empty() && HasUncertainUpdates()) retry_ms_ = NowMs() + kPauseMinMs;
  lock.unlock();
  Apply(chunks, end);
  const auto read_rows = [&] {
    checkpoint_.read_until = std::max(checkpoint_.read_until, replay_.ReadWantedRows(*plan_.source, input_.key));
  };
  if (replay_.needs_rows() && !Attempt(read_rows)) return;

  lock.lock();
  applied_ms_ = NowMs();
  uncounted_.filtered += replay_.TakeFiltered();
  const bool has_backlog = replay_.bytes() + queue_.bytes() > sizes_.handover_bytes;
  if (has_backlog && was_read && !chunks.empty()) ++backlog_rounds_;
  if (has_backlog && chunks.empty()) retry_ms_ = std::max(retry_ms_, NowMs() + kPauseMinMs);
  const bool must_keep_files = !written_.empty() && (!is_read() || NowMs() > written_[0].since_ms + kUnstagedMs);
  is_staged_ |= !plan_.repair && (has_backlog || must_keep_files) && (is_one_read_ || was_read);
  const bool is_due = !written_.empty() || !has_committed_ || (!chunks.empty() && (is_timed || has_backlog)) ||
                      replay_.bytes() > sizes_.handover_bytes;
  if (!is_staged_ || !writer_) return;
  std::vector<Written> written = std::exchange(written_, {});
  std::vector remaining(std::from_range, ranges_ | std::views::transform(&Range::keys));
  checkpoint_.read_until = std::max(checkpoint_.read_until, ranges_end_);
  checkpoint_.total_bytes = total_bytes_;
  checkpoint_.rows = rows_;
  lock.unlock();
  if (is_due) CommitToBranch(std::move(written), std::move(remaining));
}

std::deque<ChangeQueue::Chunk> TableCopy::TakeChunks(const SourceSnapshot& present) {
  if (is_one_read_ && has_begun_)
    return is_read() ? queue_.Take([](const Transaction&) { return true; }) : std::deque<ChangeQueue::Chunk>();
  // Without a branch, the changes could not be applied before the rows that are still to be read.
  if (has_begun_ && !is_staged_ && !is_read()) return {};
  const SourceSnapshot unknown{.sees = [](const Transaction&) { return false; }};
  std::vector<const SourceSnapshot*> snapshots = {&present};
  for (const Range& range : ranges_) {
    if (range.is_being_read) snapshots.push_back(range.snapshot ? &*range.snapshot : &unknown);
  }
  return queue_.Take([&](const Transaction& one) {
    return std::ranges::all_of(snapshots, [&](const SourceSnapshot* snapshot) { return snapshot->sees(one); });
  });
}

void TableCopy::Apply(const std::deque<ChangeQueue::Chunk>& chunks, Offset ranges_end) {
  for (const ChangeQueue::Chunk& chunk : chunks) {
    const bool is_in_rows =
        only_snapshot_ && !chunk.transactions.empty() && only_snapshot_->sees(chunk.transactions[0]);
    if (!is_in_rows) replay_.Add(chunk, ranges_end);
  }
}

void TableCopy::Plan() {
  if (objection_) throw Error(*objection_);
  if (!plan_.resumes && !plan_.source->HaveWritersEnded()) throw OpenWriters();
  const std::vector<KeyRange> ranges = PlanRanges();

  table::TableWriter::Options options = route_.write;
  options.deletes = table::DeleteMode::kPosition;
  options.merge = {};
  options.summary = {{kStagedSummaryKey, "true"}};
  auto writer = std::make_unique<table::TableWriter>(branch_.table(), options);
  const RowSchema output = TransformChain(route_.transforms, input_).output();
  writer->RenameColumns(plan_.renames);
  // Only a commit that creates the table stores these.
  writer->Reshape(output.row, route_.write.merge.RowKey(output.key), [this](Properties& properties) {
    if (plan_.describe) plan_.describe(properties);
    if (store_state_) store_state_(properties, /*is_announced=*/false);
  });
  is_staged_ |= ranges.size() > 1;
  if (is_staged_ || (!ranges.empty() && ranges[0].bytes > sizes_.range_bytes_max)) writer->CreateEmpty();
  iceberg::TableMetadata layout = writer->PlanFiles();
  has_created_table_ = branch_.table().exists();
  writer_ = std::move(writer);

  const std::scoped_lock lock(mutex_);
  layout_ = std::make_unique<const iceberg::TableMetadata>(std::move(layout));
  if (!is_staged_) needs_log_from_ = INT64_MAX;
  int64_t remaining_bytes = 0;
  for (const KeyRange& range : ranges) remaining_bytes += ranges_.emplace_back(range).keys.bytes;
  total_bytes_ = std::max(remaining_bytes, checkpoint_.total_bytes);
  done_bytes_ = resumed_bytes_ = total_bytes_ - remaining_bytes;
}

std::vector<KeyRange> TableCopy::PlanRanges() {
  if (plan_.repair) return {plan_.repair->range};
  const int64_t total = plan_.resumes ? checkpoint_.total_bytes : plan_.source->Measure();
  const int64_t range_bytes =
      std::clamp(total / kRoundsMin / std::max(sizes_.connections, 1), sizes_.range_bytes_min, sizes_.range_bytes_max);
  std::vector<KeyRange> ranges;
  for (const KeyRange& span : plan_.resumes ? checkpoint_.remaining : std::vector{KeyRange{.bytes = total}}) {
    const int64_t count = is_one_read_ ? 1 : span.bytes / range_bytes;
    ranges.append_range(count > 1 ? plan_.source->Split(span, count) : std::vector{span});
  }
  return ranges;
}

int64_t TableCopy::remaining_bytes() const {
  const std::scoped_lock lock(mutex_);
  return total_bytes_ - done_bytes_;
}

// A range that has failed is tried again only after all others.
TableCopy::Job TableCopy::NextReadJob() {
  const std::scoped_lock lock(mutex_);
  if (is_over() || NowMs() < retry_ms_) return nullptr;
  auto range = std::ranges::find_if(ranges_, [](const Range& one) { return !one.is_being_read && !one.has_failed; });
  if (range == ranges_.end()) range = std::ranges::find(ranges_, false, &Range::is_being_read);
  if (range == ranges_.end()) return nullptr;
  range->is_being_read = true;
  has_begun_ = true;
  return MakeJob([this, range] { Read(range); });
}

void TableCopy::Read(RangeRef range) {
  TransformChain transforms = plan_.has_final_rows ? TransformChain() : TransformChain(route_.transforms, input_);
  std::vector<Written> written;
  Report counts;
  const auto count_rows = [&] {
    rows_ += counts.records;
    uncounted_.records += std::exchange(counts.records, 0);
    uncounted_.filtered += std::exchange(counts.filtered, 0);
  };
  const auto consume = [&](const SourceSnapshot& snapshot, const table::BatchStream& rows) {
    {
      const std::scoped_lock lock(mutex_);
      range->snapshot = snapshot;
      read_time_us_ = std::max(read_time_us_, snapshot.time_us);
      if (is_one_read_) only_snapshot_ = snapshot;
    }
    // The only read of a table may take days, so its files are committed in pieces.
    for (bool has_more = true; has_more;) {
      int64_t bytes = 0;
      Write(
          [&]() -> BatchPtr {
            while (!is_one_read_ || bytes < sizes_.range_bytes_max) {
              if (is_cancelled_) throw Interrupted("the copy was cancelled");
              table::ChangeBatch changes{.rows = rows()};
              has_more = changes.rows != nullptr;
              if (!has_more) break;
              bytes += BytesOf(*changes.rows);
              counts.records += changes.rows->num_rows();
              counts.filtered += transforms.Apply(changes);
              if (changes.rows->num_rows() > 0) return changes.rows;
            }
            return nullptr;
          },
          written);
      if (!has_more) return;
      const std::scoped_lock lock(mutex_);
      written_.append_range(std::exchange(written, {}) | std::views::as_rvalue);
      done_bytes_ = std::min(done_bytes_ + bytes, total_bytes_ / 100 * 99);
      count_rows();
    }
  };
  const bool has_succeeded = Attempt([&] { plan_.source->ReadRange(range->keys, consume); });

  const std::scoped_lock lock(mutex_);
  if (!has_succeeded) {
    *range = {.keys = range->keys, .has_failed = true};
    if (plan_.repair && failures_in_a_row_ > 5) throw CopyAgain("its repair keeps failing");
    // The only range of a small table has left nothing, so the changes can be dropped again.
    has_begun_ = is_staged_ || plan_.repair;
    return;
  }
  ranges_end_ = std::max(ranges_end_, range->snapshot.value_or(SourceSnapshot()).end);
  done_bytes_ = std::min(done_bytes_ + range->keys.bytes, total_bytes_);
  written_.append_range(written | std::views::as_rvalue);
  count_rows();
  ranges_.erase(range);
  failures_in_a_row_ = 0;
  if (std::ranges::none_of(ranges_, &Range::has_failed)) ForgetTrouble();
}

void TableCopy::Write(const table::BatchStream& rows, std::vector<Written>& written) {
  const int64_t start_ms = NowMs();
  written.emplace_back(std::make_unique<table::BulkLoad>(environment_, *layout_, rows), start_ms);
}

table::LoadedFiles TableCopy::Loaded(const std::vector<Written>& written) const {
  table::LoadedFiles loaded{.written_for = *layout_, .staged_ms = NowMs()};
  for (const auto& [files, since_ms] : written) {
    for (const iceberg::DataFile& file : files->Take())
      loaded.tasks.push_back({std::make_shared<const iceberg::DataFile>(file)});
    loaded.staged_ms = std::min(loaded.staged_ms, since_ms);
  }
  return loaded;
}

void TableCopy::CommitToBranch(std::vector<Written> written, std::vector<KeyRange> remaining) {
  if (is_cancelled_) return;
  writer_->CreateEmpty();
  has_created_table_ = true;
  table::LoadedFiles loaded = Loaded(std::exchange(written, {}));
  // The log may have brought a row before its range was read.
  loaded.replaces_keys = checkpoint_.has_changes && !is_one_read_;
  writer_->Load(std::move(loaded));
  checkpoint_.has_changes |= !replay_.empty();
  replay_.MoveTo(*writer_, PendingBytesMax(environment_) / 2);
  if (!hides_key_) checkpoint_.remaining = std::move(remaining);
  if (plan_.describe) plan_.describe(checkpoint_.description);
  const Json checkpoint = checkpoint_.ToJson();
  writer_->Commit({{Checkpoint::kKey, stored_checkpoint_, checkpoint}});
  stored_checkpoint_ = checkpoint;
  has_committed_ = true;
  // Otherwise the first update after the copy would index all of it, while every table waits.
  if (follows_ && !is_cancelled_) writer_->BuildKeyIndex();
  const std::scoped_lock lock(mutex_);
  if (!checkpoint_.can_resume) return;
  needs_log_from_ = checkpoint_.applied.offset;
  has_checkpoint_ = true;
}

Hold::Progress TableCopy::Progress() const {
  Hold::Progress progress{rows_,
                          static_cast<double>(done_bytes_) / static_cast<double>(std::max<int64_t>(total_bytes_, 1))};
  if (done_bytes_ == resumed_bytes_) return progress;
  const double ms_per_byte =
      static_cast<double>(NowMs() - start_ms_) / static_cast<double>(done_bytes_ - resumed_bytes_);
  progress.expected_end_ms = NowMs() + std::llround(ms_per_byte * static_cast<double>(total_bytes_ - done_bytes_));
  return progress;
}

void TableCopy::Annotate(Properties& properties) const {
  const std::scoped_lock lock(mutex_);
  Progress().Store(properties);
}

bool TableCopy::NeedsApart(Offset commit) const {
  if (!is_one_read_) return false;
  const std::scoped_lock lock(mutex_);
  return !only_snapshot_ || commit < only_snapshot_->end;
}

void TableCopy::Add(StreamChanges changes) {
  if (is_one_read_ && !NeedsApart(changes.transactions.at(0).commit)) changes.transactions = {};
  const std::scoped_lock lock(mutex_);
  queue_.Add(std::move(changes));
}

void TableCopy::Mark(const Position& position) {
  const std::scoped_lock lock(mutex_);
  if (position.offset >= plan_.start.offset) queue_.Mark(position);
}

Offset TableCopy::needs_log_from() const {
  const std::scoped_lock lock(mutex_);
  if (plan_.has_final_rows && NowMs() < start_ms_ + kRewriteLogMs) return plan_.start.offset;
  return NowMs() < applied_ms_ + kStuckLogMs ? needs_log_from_ : INT64_MAX;
}

bool TableCopy::is_worth_resuming() const {
  const std::scoped_lock lock(mutex_);
  return has_checkpoint_ || plan_.has_final_rows;
}

std::exception_ptr TableCopy::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

std::optional<TableCopy::Trouble> TableCopy::trouble() const {
  const std::scoped_lock lock(mutex_);
  if (!trouble_) return std::nullopt;
  const bool is_transient = trouble_->kind() == ErrorKind::kOutage;
  if (is_transient && NowMs() < trouble_since_ms_ + kStalledMs) return std::nullopt;
  return Trouble{*trouble_, is_transient};
}

bool TableCopy::has_read_all() const {
  const std::scoped_lock lock(mutex_);
  return is_read();
}

void TableCopy::AddCountsTo(Report& report) {
  const std::scoped_lock lock(mutex_);
  report.records += std::exchange(uncounted_.records, 0);
  report.filtered += std::exchange(uncounted_.filtered, 0);
}

bool TableCopy::IsReadyLocked(Offset reached) const {
  return !is_over() && running_jobs_ == 0 && is_read() && !HasUnfinishedUpkeep() &&
         reached >= std::max({plan_.start.offset, ranges_end_, checkpoint_.read_until});
}

bool TableCopy::IsReady(Offset reached) const {
  const std::scoped_lock lock(mutex_);
  return IsReadyLocked(reached);
}

bool TableCopy::HandOver(Offset reached, Destination& destination, const std::function<void()>& set_schema) {
  const std::scoped_lock lock(mutex_);
  if (!IsReadyLocked(reached)) return false;
  is_handed_over_ = true;
  Apply(queue_.Take([](const Transaction&) { return true; }), ranges_end());
  Invariant(queue_.chunks().empty());
  uncounted_.filtered += replay_.TakeFiltered();
  table::LoadedFiles loaded = Loaded(std::exchange(written_, {}));
  if (is_staged_) loaded.tasks = CurrentTasks(branch_.table());
  if (plan_.repair) {
    loaded.replaces_keys = true;
    loaded.deleted_keys = plan_.repair->wrong_keys;
  }
  writer_.reset();  // The table's own writer takes over its key index.
  destination.table().Refresh();
  destination.Write([&](table::TableWriter& writer) { writer.RenameColumns(plan_.renames); });
  set_schema();
  destination.Write([&](table::TableWriter& writer) {
    if (is_merged_) {
      ReplaceCurrentRows(destination.table(), writer, route_.write.merge, input_.key, loaded,
                         read_time_us_ != 0 ? read_time_us_ : NowUs());
      for (const table::FileTask& task : is_staged_ ? std::vector<table::FileTask>() : loaded.tasks)
        environment_.store.Delete(task.file->path);
    } else {
      if (!plan_.repair) writer.Truncate();
      writer.Load(std::move(loaded));
    }
    replay_.MoveTo(writer, PendingBytesMax(environment_) / 2);
  });
  return true;
}

void TableCopy::Cancel() {
  is_cancelled_ = true;
  plan_.source->Cancel();
}

bool TableCopy::is_idle() const {
  const std::scoped_lock lock(mutex_);
  return running_jobs_ == 0;
}

}  // namespace meltrun::ingest::mirror
