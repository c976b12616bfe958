#pragma once

#include "pipeline/feed.h"

namespace meltrun::ingest {

// Carries out the cuts of one attempt: commits their tables round by round, many at a time, and stores the positions of
// quiet tables without a commit to those.
class CutCommitter {
 public:
  explicit CutCommitter(FeedContext& context) : context_(context) {}

  // `meanwhile`, unless it is null, is called while the last round commits.
  void Commit(const Cut& cut, const std::function<void()>& meanwhile);

 private:
  void CommitRound(const std::vector<Destination*>& tables, bool is_atomic, const std::function<void()>& meanwhile);
  void CommitTogether(const std::vector<Destination*>& tables) const;
  void CommitEach(const std::vector<Destination*>& tables, const std::function<void()>& meanwhile);
  void Announce(Destination& destination) const;

  FeedContext& context_;
  // Not the shared pool, where a commit that waits for a store would hold up other pipelines.
  std::unique_ptr<ThreadPool> committers_;
};

}  // namespace meltrun::ingest
