#include "connectors/mirror/target.h"

#include "base/datetime.h"
#include "base/redaction.h"
#include "iceberg/evolution.h"

namespace meltrun::ingest::mirror {

void Target::StreamFrom(Offset start) {
  state_ = State::kStreaming;
  start_ = start;
  destination_.Release();
}

void Target::EndWork() {
  if (copy_) copy_->Cancel();
  if (audit_) audit_->Abandon();
  repair_.reset();
}

void Target::EnterHold(State state) {
  if (state_ == State::kCopying) NoteEndOfCopy();
  EndWork();
  if (!destination_.is_held()) held_since_ms_ = NowMs();
  destination_.Hold();
  handover_.reset();
  is_suspended_ = false;
  state_ = state;
}

void Target::RequestCopy(std::string reason) {
  if (state_ == State::kStopped) fault_.reset();
  EnterHold(State::kWaiting);
  reason_ = std::move(reason);
}

void Target::Stop(const Error& fault) {
  if (state_ != State::kStopped || !destination_.is_held()) EnterHold(State::kStopped);
  NoteFault(fault, fault.what());
}

void Target::NoteFault(const Error& fault, std::string stored_reason) {
  fault_ = stored_reason == fault.what() ? fault : destination_.route().transforms.privacy.Showable(fault);
  fault_reason_ = std::move(stored_reason);
  if (!shared_.context.follows) return;  // The run ends with this error.
  shared_.NotifyOnce(fmt::format("{} {}: {}", destination_.name().ToString(),
                                 destination_.table().current_snapshot()
                                     ? "stays as it is for now, while the other tables go on"
                                     : "is not mirrored yet",
                                 fault_->Explanation(". ")));
}

std::optional<Hold> Target::hold() const {
  if (state_ == State::kStreaming) return std::nullopt;
  if (fault_) return Hold{Hold::Kind::kStopped, fault_reason_, fault_->hint()};
  const std::optional<TableCopy::Trouble> trouble = copy() != nullptr ? copy_->trouble() : std::nullopt;
  const auto stalled_by = [](const Error& error) { return Hold{Hold::Kind::kStalled, error.what(), error.hint()}; };
  if (trouble) return stalled_by(trouble->error);
  if (awaits_writers_ && NowMs() >= held_since_ms_ + TableCopy::kStalledMs) return stalled_by(OpenWriters());
  const History::Copies& copies = shared_.history.copies[destination_.name()];
  if (is_waiting() && NowMs() < copies.next_start_ms &&
      copies.next_start_ms >= copies.last_end_ms + TableCopy::kStalledMs)
    return stalled_by(Error(fmt::format("it keeps needing a new copy, the last time because {}", reason_),
                            fmt::format("The next copy starts at {}.", FormatInstant(copies.next_start_ms))));
  return Hold{Hold::Kind::kCopying, reason_};
}

bool Target::is_copy_due() const {
  if (!is_waiting() || (copy_ && !copy_->is_idle())) return false;
  const auto copies = shared_.history.copies.find(destination_.name());
  return copies == shared_.history.copies.end() || NowMs() >= copies->second.next_start_ms;
}

// One more copy may follow at once. After that the pauses double, until copies take a ninth of the time.
void Target::NoteEndOfCopy() {
  constexpr int64_t kCloseMs = 600'000;
  constexpr int64_t kPauseMaxMs = 3'600'000;
  constexpr int64_t kDurationMinMs = 100;
  History::Copies& copies = shared_.history.copies[destination_.name()];
  const int64_t duration_ms = std::max(NowMs() - copy_start_ms_, kDurationMinMs);
  copies.count = copy_start_ms_ < std::max(copies.last_end_ms, copies.next_start_ms) + kCloseMs ? copies.count + 1 : 1;
  const int64_t factor = copies.count < 2 ? 0 : 1L << std::min(copies.count - 2, 3);
  copies.last_end_ms = NowMs();
  copies.next_start_ms = NowMs() + std::min(factor * duration_ms, kPauseMaxMs);
}

void Target::StartCopy(CopyPlan plan) {
  start_ = plan.start.offset;
  is_from_source_ = !plan.repair && !plan.has_final_rows;
  destination_.table().Refresh();
  copy_ = std::make_shared<TableCopy>(shared_.context, destination_, input_, std::move(plan), shared_.settings.sizes);
  copy_start_ms_ = NowMs();
  state_ = State::kCopying;
  awaits_writers_ = false;
  shared_.copier.Add(copy_);
}

bool Target::SuspendCopy() {
  EnterHold(State::kWaiting);
  return is_suspended_ = copy_->is_worth_resuming();
}

void Target::SetSchema(RowSchema input, const table::Renames& renames, table::Annotate annotate,
                       std::function<std::shared_ptr<SourceTable>()> open_source) {
  input_ = std::move(input);
  annotate_ = std::move(annotate);
  open_source_ = std::move(open_source);
  if (state_ != State::kStreaming) return;
  EndWork();
  destination_.Write([&](table::TableWriter& writer) { writer.RenameColumns(renames); });
  ApplySchema();
}

void Target::ApplySchema() { destination_.SetSchema({destination_.route().transforms, input_}, annotate_); }

void Target::MarkChanged() {
  if (state_ == State::kStreaming) destination_.MarkChanged();
}

std::optional<Error> Target::Add(StreamChanges changes) {
  if (state_ != State::kStreaming) {
    if (state_ == State::kCopying) copy_->Add(std::move(changes));
    return std::nullopt;
  }
  try {
    shared_.context.pending.filtered += destination_.Transform(changes.batch);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInternal) throw;
    return error;
  }
  if (audit_) audit_->Note(changes.batch);
  destination_.AddTransformed(std::move(changes.batch));
  return std::nullopt;
}

void Target::PollCopy(const Position& reached) {
  if (state_ != State::kCopying) return;
  copy_->Mark(reached);
  const int64_t records = shared_.context.pending.records;
  copy_->AddCountsTo(shared_.context.pending);
  const std::optional<TableCopy::Trouble> trouble = copy_->trouble();
  if (trouble && !trouble->is_transient) {
    NoteFault(trouble->error, WithoutValues(trouble->error));
  } else if (shared_.context.pending.records > records) {
    fault_.reset();
  }
  const std::exception_ptr failure = copy_->failure();
  if (!failure) return;
  try {
    std::rethrow_exception(failure);
  } catch (const CopyAgain&) {
    EnterHold(State::kWaiting);
  } catch (const Interrupted&) {
    EnterHold(State::kWaiting);
  } catch (const Error& error) {
    using enum ErrorKind;
    if (std::ranges::contains(std::array{kOutage, kUncertain, kOvertaken, kInternal}, error.kind())) throw;
    const bool is_transient = dynamic_cast<const table::LostValue*>(&error) != nullptr &&
                              shared_.history.copies[destination_.name()].count < 3;
    EnterHold(shared_.context.follows || is_transient ? State::kWaiting : State::kStopped);
    if (!is_transient) NoteFault(error, WithoutValues(error));
  }
}

void Target::TryPublish(Offset reached) {
  try {
    if (state_ != State::kCopying || !copy_->HandOver(reached, destination_, [&] { ApplySchema(); })) return;
  } catch (const CopyAgain&) {
    return EnterHold(State::kWaiting);
  }
  copy_->AddCountsTo(shared_.context.pending);
  NoteEndOfCopy();
  handover_ = {copy_->staged_snapshot_id(), is_from_source_};
  fault_.reset();
  StreamFrom(reached);
}

std::shared_ptr<RangeAudit> Target::StartAudit(RangeAudit::Ranges& ranges) {
  if (state_ != State::kStreaming || needs_commit() || !open_source_) return nullptr;
  table::Table& table = destination_.table();
  table.Refresh();
  if (table.current_snapshot() == nullptr) return nullptr;
  const iceberg::Type& stored = table.metadata().schema().row;
  const auto is_stored = [&](const iceberg::Field& field) {
    const iceberg::Field* own = stored.Child(field.name);
    return own != nullptr && own->name == field.name && CanWiden(own->type, field.type) &&
           CanWiden(field.type, own->type);
  };
  if (!std::ranges::all_of(destination_.row().fields, is_stored)) return nullptr;
  const std::optional<table::Tail> tail = destination_.MakeTail({});
  if (!tail || !tail->schema.new_names.empty()) return nullptr;
  return audit_ = std::make_shared<RangeAudit>(destination_, input_, open_source_(), std::exchange(ranges, {}),
                                               tail->changes);
}

void Target::EndAudit(RangeAudit::Outcome outcome) {
  audit_.reset();
  const std::string name = destination_.name().ToString();
  if (outcome.error)
    shared_.NotifyOnce(fmt::format("{} could not be audited: {}", name,
                                   destination_.route().transforms.privacy.Showable(*outcome.error).Explanation(". ")));
  if (outcome.wrong_rows == 0) return;
  const std::string finding =
      fmt::format("the audit has found {} to differ from the source", Counted(outcome.wrong_rows, "row"));
  if (destination_.route().write.merge.keeps_old_rows()) outcome.repair.range = {};
  const bool is_whole = outcome.repair.range.is_everything();
  shared_.settings.notify(fmt::format("copying {}{} again, because {}", is_whole ? "" : "a part of ", name, finding));
  last_repair_ = fmt::format("{}: {}", FormatInstant(NowMs()), finding);
  reason_ = finding;
  repair_ = std::move(outcome.repair);
}

void Target::NoteCommitted(const Position& reached) {
  if (std::exchange(handover_, std::nullopt)) copy_.reset();
  if (!repair_) return;
  Repair repair = *std::move(repair_);
  EnterHold(State::kWaiting);
  // The connector starts a copy of the whole table, as it does any other.
  if (!repair.range.is_everything())
    StartCopy({.source = open_source_(), .start = reached, .repair = std::move(repair)});
}

}  // namespace meltrun::ingest::mirror
