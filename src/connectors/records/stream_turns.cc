#include "connectors/records/stream_turns.h"

#include "connectors/records/router.h"

namespace meltrun::ingest {
namespace {

constexpr const char* kTurnsMember = "turns";

std::string TurnHolderOf(const std::string& key, const Json& position) { return position.contains("topic") ? "" : key; }

}  // namespace

StreamTurns StreamTurns::In(const Json& position) {
  const Json* turns = FindMember(position, kTurnsMember);
  return turns == nullptr ? StreamTurns() : StreamTurns{turns->at(0), turns->at(1)};
}

void TurnCounter::Stamp(const PositionTracker& positions, const std::string& key, const Json& before, Json& position) {
  StreamTurns turns = StreamTurns::In(before);
  if (OffsetOf(position) != OffsetOf(before)) {
    const std::string holder = TurnHolderOf(key, position);
    if (!turn_) {
      turn_ = 0;
      holder_ = holder;
      for (const auto& [other_key, other] : positions.latest()) {
        const int64_t last = StreamTurns::In(other).last;
        if (IsVoucherKey(other_key) || last < *turn_) continue;
        if (last > *turn_ || holder_ == holder) holder_ = TurnHolderOf(other_key, other);
        turn_ = last;
      }
    }
    if (std::exchange(holder_, holder) != holder) ++*turn_;
    turns = {before.is_null() ? *turn_ : turns.first, *turn_};
  }
  if (turns.last > 0) position[kTurnsMember] = {turns.first, turns.last};
}

}  // namespace meltrun::ingest
