#pragma once

#include <functional>
#include <stop_token>

#include "pipeline/destination_set.h"
#include "pipeline/tail_publisher.h"

namespace meltrun::ingest {

// Counts of what a pipeline has read and done.
struct Report {
  int64_t records = 0;
  int64_t commits = 0;
  int64_t skipped_tombstones = 0;  // Tombstones that named no row to delete.
  int64_t unmatched = 0;           // Records that no route took.
  int64_t filtered = 0;            // Rows that --where or --sample left out.
  int64_t rejected = 0;            // Bad records that went to a table of rejects.
};

// The longest that changes wait for their commit, in the tables that somebody reads and in the others.
struct Pace {
  Millis of_read;
  Millis of_unread;  // Never shorter than `of_read`.

  bool operator==(const Pace&) const = default;
};

// Chooses a pace that is slower than --freshness, as a budget may require. The pipeline's own thread calls it.
class Pacer {
 public:
  virtual ~Pacer() = default;
  virtual Pace pace() const = 0;
  // Is called after each commit that leaves no changes waiting. `commits_together` says whether the tables always do.
  virtual void NoteRound(bool commits_together) = 0;
};

// When a pipeline commits and stops, and whom it tells.
struct PipelineOptions {
  Millis freshness = std::chrono::seconds(10);  // The longest that a change waits for its commit.
  int64_t commit_rows = INT64_MAX;              // A commit also follows this many records.
  Promises promises;
  std::shared_ptr<TailPublisher> readers;  // Null if no reader can reach the pipeline.
  std::shared_ptr<Pacer> pacer;            // Null to keep to `freshness`.
  std::function<void(int64_t records_read, int64_t commits)> on_progress;
  std::function<void(const table::Table&)> on_commit;
  std::stop_token stop;         // Makes the pipeline commit what it has read, and end.
  bool takes_commands = false;  // Whether the pipeline restarts after a command such as `pipeline pause`.

  // How often to look for what the source does not announce, such as a new schema or a new topic.
  Millis review_interval() const { return std::min<Millis>(freshness, std::chrono::seconds(10)); }
};

// What the driver lends to a feed for one attempt.
struct FeedContext {
  const table::Environment& environment;
  DestinationSet& destinations;
  const PipelineOptions& options;
  bool follows = false;  // Whether to wait for more changes at the source's present end.
  Report& committed;     // The counts of all attempts, up to the last commit. Only the driver changes them.
  Report pending;        // The counts since the last commit, which the feed adds to.

  // Shows progress to the user. The driver does so after each Read, so a feed needs it only during long work.
  void ShowProgress() const {
    if (options.on_progress) options.on_progress(committed.records + pending.records, committed.commits);
  }
};

// A consistent place in the source to commit at: the tables to commit, their positions there, and in what order.
struct Cut {
  struct Table {
    Destination* destination;
    table::Positions positions;  // To store beside the pending ones. A null value removes a stored position.
  };
  using Round = std::vector<Table>;

  Round side_tables;          // Tables of rejected records. They commit first, and do not count in the report.
  std::vector<Round> rounds;  // A round begins once the one before it has committed.
  bool is_atomic = false;     // Whether the tables of a round commit in one transaction, or each by itself.

  // The positions that the rounds give to one table.
  table::Positions PositionsOf(const Destination& destination) const {
    table::Positions all;
    for (const Table& table : rounds | std::views::join) {
      if (table.destination == &destination) all.insert_range(table.positions);
    }
    return all;
  }
};

// Reads a source during one attempt of a pipeline, and gives its changes to destinations. A feed has no timers and
// commits nothing: it says where a commit is possible, and the driver decides when to make one.
class Feed {
 public:
  enum class State {
    kConsistent,      // The tables may commit what they have been given.
    kMidTransaction,  // They must not commit until more has been read.
    kNeedsCommit,     // The feed cannot go on until every table has committed.
    kEnded,           // The feed has given all that it will, which is to be committed.
    kAborted,         // The feed has ended, and what it has given since the last commit is to be discarded.
  };
  // How long a read may take.
  struct Deadlines {
    Millis patience;        // The longest wait for the source.
    int64_t hold_until_ms;  // Until this time, changes may be kept back to make a larger batch.
  };

  virtual ~Feed() = default;

  // Finds where the tables are, and prepares to read from there. This may take long, as when a database is copied.
  virtual void Start() {}
  virtual State state() const = 0;
  // Gives some changes to the destinations, and returns whether anything came. It is called only in the first two
  // states.
  virtual bool Read(const Deadlines& deadlines) = 0;
  // Asks the feed to reach kEnded or kAborted soon, wherever the source is.
  virtual void Stop() = 0;
  // Looks for changes of the source that its log does not report, such as a new schema. It is called every few seconds
  // and before each commit, and may change the state.
  virtual void Review() {}
  // The same before each cut for readers. Those can come many times a second, so a feed may first check cheaply whether
  // anything has changed.
  virtual void ReviewForReaders() { Review(); }

  // Whether a table that has no changes should still store a newer position some time.
  virtual bool IsBehind(Destination& destination) {
    return !destination.positions().pending().empty() && destination.can_commit();
  }
  // The cut at which the tables in `due` can commit now. The feed may add other tables. If it finds that they must not
  // commit after all, it returns nothing and changes its state. The driver also asks for cuts that it only
  // shows to readers, and then does not acknowledge them.
  virtual std::optional<Cut> CutFor(const std::vector<Destination*>& due);
  // Says that the last cut has been committed, so the source may forget what every table has.
  virtual void Acknowledge() {}

  // Whether the source may soon lose changes that have been read, so that they should be committed early.
  virtual bool is_at_risk() const { return false; }

  // Asks the source where it ends now, and returns a test of whether the feed has given all changes up to there. If
  // that is null, a Read that finds nothing counts as having reached the end.
  virtual std::function<bool()> MarkEnd() { return nullptr; }
  // The part of the source that this process reads, from 0 to 1. Other processes may read the rest.
  virtual double share_of_source() const { return 1; }
  // Is asked after a Read that gave changes: the time up to which the feed has given all changes, if it can tell.
  virtual std::optional<int64_t> source_time_ms() const { return std::nullopt; }

  // Whether more changes are known to be waiting. If so, ReadAhead is called while the last round of a cut commits. It
  // may read and decode, but must give nothing to a destination.
  virtual bool has_backlog() const { return false; }
  virtual void ReadAhead(const Deadlines& /*deadlines*/) {}

  // Ends the attempt, after its last commit. Returns true if the source has been read to its end, and false if the
  // pipeline is to restart. Throws the error that made the feed end early, if one did.
  virtual bool Close() = 0;
  // Called in place of Close if the attempt has failed. Returns true if an immediate restart will get past the error.
  virtual bool Recover(const Error& /*error*/) { return false; }

  // Whether the feed often cannot commit for a while, so that the driver should commit before memory is full.
  virtual bool has_transactions() const { return false; }
  // Whether the source may deliver a change twice. A repeated update can then refer to a row that is deleted already,
  // which fails the commit (table::LostValue) until the repeated delete has come too. So the driver tries again later.
  virtual bool repeats_changes() const { return false; }
  // How much of the source has been read, from 0 to 1. It is 0 if that is not known.
  virtual double share_read() const { return 0; }
};

inline std::optional<Cut> Feed::CutFor(const std::vector<Destination*>& due) {
  Cut cut{.rounds = {{}}};
  for (Destination* destination : due) cut.rounds[0].push_back({destination});
  return cut;
}

}  // namespace meltrun::ingest
