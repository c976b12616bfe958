#include "connectors/mirror/targets.h"

namespace meltrun::ingest::mirror {
namespace {

bool IsStreaming(const Target& target) { return target.state() == Target::State::kStreaming; }

}  // namespace

Target& Targets::Open(Destination& destination) {
  const auto [entry, is_new] = targets_.try_emplace(destination.name(), shared_, destination);
  if (is_new) holds_.Add(entry->second);
  poll_due_ms_ = 0;
  return entry->second;
}

void Targets::Remove(const catalog::TableName& name) {
  Target& target = targets_.at(name);
  target.destination().Hold();
  holds_.Remove(target);
  targets_.erase(name);
}

Target* Targets::Find(const Destination& destination) {
  const auto found = targets_.find(destination.name());
  return found != targets_.end() && &found->second.destination() == &destination ? &found->second : nullptr;
}

void Targets::Poll(const Position& reached) {
  constexpr int64_t kYoungMs = 2'000;
  constexpr int64_t kHoldsIntervalMs = 250;
  bool is_urgent = false;
  bool is_all_streaming = true;
  for (Target& target : targets_ | std::views::values) {
    target.PollCopy(reached);
    is_all_streaming &= IsStreaming(target);
    is_urgent |=
        target.copy() != nullptr && (target.copy()->has_read_all() || NowMs() < target.held_since_ms() + kYoungMs);
  }
  // Tables that are ahead of the stream are not at `reached`, so no copy can join them there.
  const auto is_ahead = [&](const Target& target) { return IsStreaming(target) && target.start() > reached.offset; };
  if (std::ranges::none_of(targets_ | std::views::values, is_ahead)) {
    PublishCopies(reached.offset);
    auditor_.Poll(reached.offset);
  }
  copier_.Wake();
  needs_commit_ = std::ranges::any_of(targets_ | std::views::values, &Target::needs_commit);
  if (holds_due_ms_ == 0) {
    holds_due_ms_ = NowMs() + kHoldsIntervalMs;
  } else if (NowMs() >= holds_due_ms_ && !needs_commit_) {
    holds_due_ms_ = 0;
    holds_.Store();
  }
  poll_due_ms_ = NowMs() + (is_urgent ? 5 : is_all_streaming && !auditor_.is_running() ? 1'000 : 100);
}

// A commit has a price, so the copies that are ready wait a little for those that are not.
void Targets::PublishCopies(Offset reached) {
  bool has_ready = false;
  bool has_unready = false;
  for (const Target& target : targets_ | std::views::values) {
    if (target.copy() != nullptr) (target.copy()->IsReady(reached) ? has_ready : has_unready) = true;
  }
  if (!has_ready) return;
  if (!ready_since_ms_) ready_since_ms_ = NowMs();
  if (has_unready && NowMs() < *ready_since_ms_ + gather_ms_) return;
  ready_since_ms_.reset();
  published_ms_ = NowMs();
  for (Target& target : targets_ | std::views::values) target.TryPublish(reached);
  holds_.MarkStaleTags();
}

bool Targets::has_copies() const {
  return std::ranges::any_of(targets_ | std::views::values, [](const Target& target) {
    return target.state() == Target::State::kWaiting || target.state() == Target::State::kCopying;
  });
}

bool Targets::expects_new_table() const {
  constexpr int64_t kSoonMs = 10'000;
  return std::ranges::any_of(targets_ | std::views::values, [&](const Target& target) {
    return !target.destination().table().exists() && !target.fault() && NowMs() < target.held_since_ms() + kSoonMs;
  });
}

std::optional<Error> Targets::FirstFault() const {
  for (const Target& target : targets_ | std::views::values) {
    if (target.fault()) return target.fault();
  }
  return std::nullopt;
}

Cut Targets::CutFor(const std::vector<Destination*>& due,
                    const std::function<table::Positions(Target&)>& positions_of) {
  if (!shared_.context.follows ||
      std::ranges::any_of(targets_ | std::views::values, std::bind_front(&HoldKeeper::is_unstored, &holds_)))
    holds_.Store();
  Cut::Round round;
  for (Destination* destination : due) {
    if (Target* target = Find(*destination); target != nullptr && IsStreaming(*target))
      round.push_back({destination, positions_of(*target)});
  }
  // If the catalog commits tables one by one, a copy must not be there before the other tables have reached it.
  std::ranges::stable_partition(
      round, [&](const Cut::Table& one) { return !targets_.at(one.destination->name()).handover(); });
  return Cut{.rounds = {std::move(round)}, .is_atomic = true};
}

void Targets::NoteCommitted(const Position& reached) {
  if (needs_commit_ && published_ms_ != 0)
    gather_ms_ = std::max<int64_t>(1'000, 4 * (NowMs() - std::exchange(published_ms_, 0)));
  holds_.NoteCommitted();
  for (Target& target : targets_ | std::views::values) target.NoteCommitted(reached);
  if (std::exchange(needs_commit_, false)) poll_due_ms_ = 0;
}

Offset Targets::DiscardableUntil(Offset reached, const std::function<Offset(Target&)>& stored_offset) {
  for (Target& target : targets_ | std::views::values) {
    // A table whose hold is not stored yet may find no fault after a restart, and go on from its position.
    const bool may_stream =
        IsStreaming(target) || (holds_.is_unstored(target) && !target.destination().positions().latest().empty());
    reached = std::min(reached, may_stream ? stored_offset(target) : target.copy_needs_log_from());
  }
  return reached;
}

}  // namespace meltrun::ingest::mirror
