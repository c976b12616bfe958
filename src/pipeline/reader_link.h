#pragma once

#include "pipeline/feed.h"

namespace meltrun::ingest {

// Chooses which of the tables with changes are to commit.
using TableChoice = std::function<bool(const Destination&)>;

// The pipeline's side of a TailPublisher, for one attempt. It meets readers' demands between the reads of the feed, and
// publishes the tails. It does nothing if the pipeline has no publisher.
class ReaderLink {
 public:
  // Commits the chosen tables, or with null all tables, quiet ones too. Returns false if that is not possible now.
  using Commit = std::function<bool(const TableChoice&)>;

  ReaderLink(Feed& feed, FeedContext& context) : feed_(feed), context_(context) {}
  ~ReaderLink();

  // Shortens the deadlines of the next Read as far as readers need. Call NoteRead after that Read.
  Feed::Deadlines Adjust(Feed::Deadlines deadlines);
  void NoteRead(bool has_changes);
  // Does what readers are waiting for. The feed must be consistent.
  void Serve(const Commit& commit);

  // Call these around each commit. Readers then have a cut while the pipeline's thread is busy.
  void BeforeCommit(const Cut& cut);
  void AfterCommit(const Cut& cut);

  bool IsRead(const Destination& destination) const { return !publisher_ || publisher_->IsRead(destination.name()); }

 private:
  using DemandPtr = TailPublisher::DemandPtr;

  // Demands that are met once the feed has given what it has received.
  struct CatchUp {
    std::vector<DemandPtr> demands;
    double share = 1;
    int64_t until_ms = 0;  // A feed with a backlog is given up on then.
  };

  int64_t NowMs() const { return context_.environment.clock.NowMs(); }
  bool is_live() const { return publisher_ && publisher_->promises().live; }
  void StartCatchingUp();
  std::vector<DemandPtr> ReadyDemands();
  bool CommitFor(const std::vector<DemandPtr>& demands, const Commit& commit);
  bool CommitNewTables(const Commit& commit);
  bool PublishForReaders();
  bool Publish(const Cut& cut, std::optional<int64_t> started_ms = std::nullopt);
  void NoteCommittedTables();

  Feed& feed_;
  FeedContext& context_;
  TailPublisher* const publisher_ = context_.options.readers.get();

  std::map<DemandPtr, std::function<bool()>> ends_;  // For each demand to sync, the result of Feed::MarkEnd.
  std::optional<CatchUp> catch_up_;
  int64_t retry_ms_ = 0;                  // When to try again what could not be done.
  int64_t check_ms_ = 0;                  // When to look for new tables next.
  std::set<const Destination*> indexed_;  // The tables whose key index has been used for a tail.

  bool may_hold_ = false;  // Whether the feed may keep changes back in the present Read.
  int64_t empty_reads_ = 0;
  int64_t changed_ms_ = NowMs();      // When a Read last gave changes.
  int64_t received_ms_ = NowMs();     // The tables have been given all that the feed had received by then.
  std::optional<int64_t> source_ms_;  // The feed has received all that the source had by then.
};

}  // namespace meltrun::ingest
