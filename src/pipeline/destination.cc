#include "pipeline/destination.h"

#include <ranges>

#include "base/random.h"
#include "transform/stored_transforms.h"

namespace meltrun::ingest {
namespace {

// Runs work for readers that looks at stored rows, and returns whether it succeeded. Cleaning may have removed the
// files of the snapshot, and a lost value is for the commit to report.
bool TryReading(const std::function<void()>& work) try {
  work();
  return true;
} catch (const table::LostValue&) {
  return false;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kNotFound) throw;
  return false;
}

}  // namespace

Destination::Destination(Common& common, size_t route_index, const Route& route, std::unique_ptr<table::Table> table,
                         StoreState store_state)
    : common_(common),
      route_index_(route_index),
      route_(route),
      table_(std::move(table)),
      store_state_(std::move(store_state)) {
  if (route.overwrites && table_->exists()) writer_.Truncate();
  if (table_->exists() && !route.transforms.privacy.empty())
    route.transforms.privacy.NoteMatched(StoredTransforms::In(table_->metadata().properties).matched_rules);
}

table::Table& Destination::table() {
  AwaitCommit();
  return *table_;
}

PositionTracker& Destination::positions() {
  AwaitCommit();
  return positions_;
}

std::optional<std::string> Destination::AdoptTable(bool applies_new_rules) {
  RequireSameTransforms(table(), route_.transforms);
  if (!applies_new_rules || common_.is_dry_run) return std::nullopt;
  std::optional<std::string> notice = ApplyNewRules(table(), route_.transforms);
  if (notice) writer_.ForgetRowType();
  return notice;
}

void Destination::SetSchema(TransformChain transforms, table::Annotate annotate) {
  FlushHeldRows();
  const RowSchema& output = transforms.output();
  const auto annotate_all = [this, annotate = std::move(annotate), row = output.row](Properties& properties) {
    if (annotate) annotate(properties);
    if (!route_.write.is_partial || !route_.transforms.privacy.empty())
      StoredTransforms::Store(route_.transforms, row, properties);
    if (store_state_) store_state_(properties, is_announced_);
  };
  if (!common_.is_dry_run) writer_.Reshape(output.row, output.key, annotate_all);
  transforms_ = std::move(transforms);
  CountPendingBytes();
}

void Destination::DropColumn(const std::string& name, std::function<bool(const Properties&)> is_done) {
  FlushHeldRows();
  writer_.DropColumn(name, std::move(is_done));
}

int64_t Destination::Add(table::ChangeBatch changes) {
  const int64_t filtered = Transform(changes);
  AddTransformed(std::move(changes));
  return filtered;
}

void Destination::AddTransformed(table::ChangeBatch changes) {
  transforms_.Aggregate(changes);
  const bool removes_rows = transforms_.output().key.empty() ? changes.old_keys != nullptr : !changes.steps.empty();
  if (changes.truncates || changes.rows->num_rows() > 0 || removes_rows) writer_.Add(std::move(changes));
  CountPendingBytes();
}

void Destination::Write(const std::function<void(table::TableWriter&)>& use) {
  use(writer_);
  CountPendingBytes();
}

void Destination::Hold() {
  Write(&table::TableWriter::Discard);
  is_marked_changed_ = false;
  is_held_ = true;
}

void Destination::Disown(const std::string& stream) {
  Hold();
  is_announced_ = false;
  positions_.Refresh(*table_);
  positions_.StartStream(stream);
}

void Destination::FlushHeldRows() {
  if (BatchPtr rows = transforms_.HeldRows()) writer_.Add({.rows = std::move(rows)});
  transforms_.ForgetHeldRows();
}

void Destination::CountPendingBytes() {
  common_.pending_bytes += pending_bytes() - counted_bytes_;
  counted_bytes_ = pending_bytes();
}

std::optional<table::Tail> Destination::MakeTail(table::Positions more) {
  if (!writer_.has_tail()) return std::nullopt;
  table::Tail tail;
  if (has_changes()) {
    if (!TryReading([&] { tail = writer_.MakeTail(); })) return std::nullopt;
    tail.advances = positions_.Advances(std::move(more));
    std::erase_if(tail.advances, [](const table::Advance& advance) { return IsVoucherKey(advance.source); });
  }
  // Held rows are still changing, so a reader cannot build on those of an earlier tail.
  if (BatchPtr rows = transforms_.HeldRows()) {
    tail.changes.Add({.rows = std::move(rows)});
    tail.id = RandomPositiveInt64();
  }
  tail.table_uuid = table_->metadata().uuid;
  if (const iceberg::Snapshot* snapshot = table_->current_snapshot()) tail.sequence_number = snapshot->sequence_number;
  return tail;
}

void Destination::FindReplacedRows() {
  TryReading([&] { writer_.FindReplacedRows(); });
}

bool Destination::IsQuiet() const {
  return !has_changes() && !route_.overwrites && positions_.CanStoreAsQuiet() && !writer_.ChangesMetadata();
}

void Destination::Spill() {
  FlushHeldRows();
  writer_.Spill();
  CountPendingBytes();
}

// An overwrite also removes the positions in every stream that this run has not read.
std::vector<table::Advance> Destination::Advances() const {
  if (!route_.overwrites) return positions_.Advances();
  const table::Positions& pending = positions_.pending();
  table::Positions stored = PositionsUnlessLost(*table_).value_or(table::Positions());
  for (const std::string& key : pending | std::views::keys) stored.try_emplace(key);
  std::vector<table::Advance> advances;
  for (const auto& [key, from] : stored)
    advances.push_back({key, from, pending.contains(key) ? pending.at(key) : Json()});
  return advances;
}

bool Destination::BeginCommit(ThreadPool* threads) {
  if ((positions_.pending().empty() && !has_changes()) || !can_commit()) return false;
  FlushHeldRows();
  commit_.emplace(threads, [this, advances = Advances()]() -> std::exception_ptr {
    try {
      writer_.Commit(advances);
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  });
  return true;
}

// A failure is kept for FinishCommit, since a feed that waits here would blame it on a record or on the source.
void Destination::AwaitCommit() {
  if (!commit_) return;
  commit_failure_ = commit_->Get();
  commit_.reset();
  if (!commit_failure_) NoteCommitted();
}

void Destination::FinishCommit() {
  AwaitCommit();
  if (commit_failure_) std::rethrow_exception(std::exchange(commit_failure_, nullptr));
}

void Destination::CommitTogether(const std::vector<Destination*>& destinations) {
  std::vector<table::TableWriter::Move> moves;
  for (Destination* destination : destinations) {
    destination->FlushHeldRows();
    moves.push_back({&destination->writer_, destination->Advances()});
  }
  table::TableWriter::CommitTogether(moves);
  for (Destination* destination : destinations) destination->NoteCommitted();
}

void Destination::NoteCommitted() {
  positions_.NoteCommitted();
  is_marked_changed_ = false;
  is_announced_ = true;
  CountPendingBytes();
}

}  // namespace meltrun::ingest
