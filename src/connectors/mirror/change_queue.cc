#include "connectors/mirror/change_queue.h"

namespace meltrun::ingest::mirror {

void ChangeQueue::Add(StreamChanges changes) {
  table::PendingChanges pending;
  pending.Add(std::move(changes.batch));
  chunks_.emplace_back(table::SpilledChanges(spill_, pending), pending.bytes(), std::move(changes.transactions),
                       std::move(changes.partial_updates));
  bytes_ += pending.bytes();
}

void ChangeQueue::Mark(const Position& position) {
  if (chunks_.empty() && position.offset > marked_) chunks_.emplace_back();
  if (!chunks_.empty()) chunks_.back().end = position;
  // Take never stops before a chunk without transactions. A position is most of a small chunk's memory.
  if (chunks_.size() > 1 && chunks_.back().transactions.empty()) chunks_[chunks_.size() - 2].end.reset();
  marked_ = position.offset;
}

std::deque<ChangeQueue::Chunk> ChangeQueue::Take(const std::function<bool(const Transaction&)>& is_seen) {
  size_t count = 0;
  for (size_t i = 0; i < chunks_.size() && std::ranges::all_of(chunks_[i].transactions, is_seen); ++i) {
    if (chunks_[i].end) count = i + 1;
  }
  std::deque<Chunk> taken;
  for (; taken.size() < count; chunks_.pop_front()) bytes_ -= taken.emplace_back(std::move(chunks_.front())).bytes;
  return taken;
}

}  // namespace meltrun::ingest::mirror
