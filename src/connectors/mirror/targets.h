#pragma once

#include "connectors/mirror/auditor.h"

namespace meltrun::ingest::mirror {

// All the tables of a mirror during one attempt, with their copies, holds and audit. A mirror's feed gives the log's
// changes to each Target, and leaves to this class what the tables have in common.
class Targets {
 public:
  // `settings` and `history` must outlive this.
  Targets(FeedContext& context, const Settings& settings, History& history)
      : copier_(settings.sizes.connections), shared_{context, settings, history, copier_} {}

  // The target of a table, which is added if need be.
  Target& Open(Destination& destination);
  // Discards what the table has not committed, and forgets it.
  void Remove(const catalog::TableName& name);
  // Null if the table has no target. Routes with the same --table each have a destination for it, of which one is used.
  Target* Find(const Destination& destination);
  TargetMap& all() { return targets_; }
  Copier& copier() { return copier_; }

  // The longest that the feed may wait for its source before it calls Poll.
  Millis patience() const { return Millis(std::max<int64_t>(0, poll_due_ms_ - NowMs())); }
  void PollSoon() { poll_due_ms_ = 0; }
  // Moves the copies and the audit on. The feed has given the tables all changes up to `reached`, and none after it.
  void Poll(const Position& reached);
  // Whether a table waits for a copy, or is being copied.
  bool has_copies() const;
  // Whether a table that readers cannot find yet is likely to be committed within seconds.
  bool expects_new_table() const;
  // The error of some table that has stopped.
  std::optional<Error> FirstFault() const;

  // Whether the feed must not go on until all tables have committed.
  bool needs_commit() const { return needs_commit_; }
  // The cut of the tables in `due`, with the positions that `positions_of` gives them.
  Cut CutFor(const std::vector<Destination*>& due, const std::function<table::Positions(Target&)>& positions_of);
  void NoteCommitted(const Position& reached);
  // The offset up to which the source may discard its log. `stored_offset` tells where a streaming table has committed.
  Offset DiscardableUntil(Offset reached, const std::function<Offset(Target&)>& stored_offset);

 private:
  int64_t NowMs() const { return shared_.context.environment.clock.NowMs(); }
  void PublishCopies(Offset reached);

  Copier copier_;  // Declared first, so that the targets have cancelled their work before it waits for that.
  Target::Shared shared_;
  TargetMap targets_;
  HoldKeeper holds_{shared_.context, targets_};
  Auditor auditor_{shared_, targets_};
  int64_t poll_due_ms_ = 0;
  int64_t holds_due_ms_ = 0;
  std::optional<int64_t> ready_since_ms_;  // When the first of the copies that wait to be published was ready.
  int64_t published_ms_ = 0;
  int64_t gather_ms_ = 1'000;
  bool needs_commit_ = false;
};

}  // namespace meltrun::ingest::mirror
