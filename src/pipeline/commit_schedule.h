#pragma once

#include "pipeline/feed.h"

namespace meltrun::ingest {

// The timers that say when a pipeline's tables are to commit. Times are in milliseconds since 1970.
class CommitSchedule {
 public:
  static constexpr int64_t kNever = INT64_MAX;

  explicit CommitSchedule(const PipelineOptions& options) : options_(options) {}

  // Says that some change waits for a commit, since `since_ms`.
  void NoteChange(int64_t since_ms) {
    all_due_ms_ = std::min(all_due_ms_, since_ms + pace_.of_unread.count());
    if (pace_.of_read < pace_.of_unread) read_due_ms_ = std::min(read_due_ms_, since_ms + pace_.of_read.count());
  }
  // Says that some table without changes has a newer position to store.
  void NoteQuiet(int64_t now_ms) { quiet_since_ms_ = std::min(quiet_since_ms_, now_ms); }
  // Makes all tables due at that time, and none before.
  void SetDue(int64_t due_ms) {
    all_due_ms_ = due_ms;
    read_due_ms_ = kNever;
  }

  // When all tables are to commit. Quiet tables cause a commit only while no changes wait for one.
  int64_t all_due_ms() const {
    if (all_due_ms_ != kNever || quiet_since_ms_ == kNever) return all_due_ms_;
    return quiet_since_ms_ + std::max(QuietInterval(), pace_.of_unread).count();
  }
  // When the tables that have readers are to commit, if that is sooner.
  int64_t read_due_ms() const { return read_due_ms_; }
  int64_t next_due_ms() const { return std::min(all_due_ms(), read_due_ms_); }
  // Whether any commit is to include the quiet tables.
  bool AreQuietDue(int64_t now_ms) const { return Millis(now_ms - quiet_since_ms_) >= QuietInterval(); }

  // Call these once all tables, the tables with readers, or the quiet tables have committed.
  void NoteAllCommitted() { SetDue(kNever); }
  void NoteReadCommitted() { read_due_ms_ = kNever; }
  void NoteQuietCommitted() { quiet_since_ms_ = kNever; }

  const Pace& pace() const { return pace_; }
  // Lets the pacer choose anew, after a commit that has left no changes waiting.
  void NoteRound(bool commits_together) {
    if (!options_.pacer) return;
    options_.pacer->NoteRound(commits_together);
    pace_ = options_.pacer->pace();
  }

 private:
  // The source keeps its log for quiet tables, so they wait only while that saves much.
  Millis QuietInterval() const {
    return std::clamp<Millis>(std::chrono::minutes(1), options_.freshness, 6 * options_.freshness);
  }

  const PipelineOptions& options_;
  Pace pace_ = options_.pacer ? options_.pacer->pace() : Pace{options_.freshness, options_.freshness};
  int64_t all_due_ms_ = kNever;
  int64_t read_due_ms_ = kNever;
  int64_t quiet_since_ms_ = kNever;
};

}  // namespace meltrun::ingest
