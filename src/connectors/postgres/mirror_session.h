#pragma once

#include "connectors/postgres/mirrored_tables.h"
#include "connectors/postgres/stream.h"

namespace meltrun::ingest::postgres {

// One attempt of a mirror, from connecting to hanging up. It finds the tables, makes the slot if there is none, and
// opens the slot's stream. A ReplicationFeed then reads that stream.
class MirrorSession {
 public:
  // The places in the log that matter to the feed.
  struct Plan {
    WalPosition surveyed;    // Where the log was when the tables' definitions were read.
    std::optional<Lsn> end;  // Where a pipeline that does not follow its source ends.
    Lsn confirmed = 0;       // How far the slot has been acknowledged.
    Lsn from = 0;            // Where the stream starts.
  };
  struct Reviewed {
    WalPosition now;
    MirroredTable::Need need;
  };

  // Connects to the source.
  MirrorSession(Mirror& mirror, FeedContext& context) : mirror_(mirror), context_(context) {}

  // Publishes and opens the tables, and opens the stream. Returns nothing if the pipeline must restart first.
  std::optional<Plan> Start();
  MirroredTables& tables() { return tables_; }
  const Timeline& timeline() const { return history_.timeline(); }
  // Valid once Start has returned a plan.
  ReplicationStream& stream() { return *stream_; }
  // Replaces the stream by that of a new session, which starts at `from`.
  void ReopenStream(Lsn from);

  // Reads the source's catalog again, and brings the tables up to date with it.
  Reviewed Review();
  // Whether the source's catalog has changed since the last survey, so that Review may find something.
  bool HasCatalogChanged() { return database_.CatalogFingerprint() != surveyed_fingerprint_; }
  // Waits briefly until a review can see the transaction's DDL. With a synchronous standby, it is in the stream before.
  void AwaitVisible(const Begin& transaction);
  // Starts the copies that tables wait for, if they are due.
  void StartDueCopies();
  // Where the log will be once the transactions that have committed so far are in it.
  Lsn PresentEnd() { return database_.Settled(clock_).lsn; }
  // How much of the log may wait for an acknowledgement before that is a risk to the slot or a burden on the server.
  int64_t unconfirmed_bytes_max() const { return unconfirmed_bytes_max_; }
  // Hangs up. `is_at_end` says that the source has been read as far as was asked.
  void Close(bool is_at_end);
  // Whether both the pipeline and its slot are new, and no table has been created.
  bool has_stored_nothing();
  // In that case, removes the slot and the publication, since no command could find them.
  void LeaveNothing();

 private:
  Error Stranded(const std::string& reason) const;
  void RequireSameStream() const;
  std::optional<Slot> FindOwnSlot();
  Surveyor::Result Survey(bool allows_faults);
  void RequireServed(const std::optional<Slot>& slot);
  void MakeSlot();
  Lsn StartOfStream();

  Mirror& mirror_;
  FeedContext& context_;
  DestinationSet& destinations_ = context_.destinations;
  Clock& clock_ = context_.environment.clock;
  Database database_{{mirror_.url()}};
  const Address address_ = mirror_.ChooseAddress(destinations_, database_);
  std::unique_ptr<Database> replication_ = std::make_unique<Database>(OpenReplication(database_));
  const LogHistory history_{*replication_};
  const std::string stream_name_ = StreamOf(history_.system_id(), address_.slot);
  Publication publication_{database_, address_};
  Surveyor surveyor_ = mirror_.NewSurveyor(destinations_, database_, publication_, history_.system_id());
  MirroredTables tables_{mirror_,
                         {context_, database_, history_, std::make_shared<ReadSessions>(database_), stream_name_,
                          mirror_.options().settings.notify}};
  std::unique_ptr<ReplicationStream> stream_;
  int64_t unconfirmed_bytes_max_ = INT64_MAX;
  int64_t upkeep_due_ms_ = 0;
  Json surveyed_fingerprint_;
  bool has_made_slot_ = false;
  bool is_new_ = false;  // Whether both the pipeline and its slot are new.
};

}  // namespace meltrun::ingest::postgres
