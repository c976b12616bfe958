#pragma once

#include <deque>

#include "connectors/postgres/mirror.h"
#include "connectors/postgres/stream.h"

namespace meltrun::ingest::postgres {

// One attempt of a mirror, from connecting to hanging up. It finds the tables, copies those that need it, and opens the
// slot's stream. A ReplicationFeed then reads that stream.
class MirrorSession {
 public:
  // The places in the log that matter to the feed.
  struct Plan {
    WalPosition surveyed;       // Where the log was when the tables' definitions were read.
    std::optional<Lsn> copied;  // The snapshot of the copies that wait for their commit. All tables commit there first.
    std::optional<Lsn> end;     // Where a pipeline that does not follow its source ends.
    std::optional<Lsn> pause;   // The transactions before this are committed, and then the pipeline restarts.
    Lsn confirmed = 0;          // How far the slot has been acknowledged.
    Lsn from = 0;               // Where the stream starts.
    Timeline timeline;
  };

  // Connects to the source.
  MirrorSession(Mirror& mirror, FeedContext& context) : mirror_(mirror), context_(context) {}

  // Publishes and copies what is needed, and opens the stream. Returns nothing if the tables were altered meanwhile,
  // and the pipeline must restart.
  std::optional<Plan> Start();
  std::deque<MirroredTable>& tables() { return tables_; }
  // Valid once Start has returned a plan.
  ReplicationStream& stream() { return *stream_; }

  // Reads the source's catalog again, and gives each table's present definition to `adopt`. Returns where the log is
  // now, or nothing if there are other tables to mirror now.
  std::optional<WalPosition> Review(const std::function<void(MirroredTable&, const TableMapping&, Database&)>& adopt);
  // Whether the source's catalog has changed since the last survey, so that Review may find something.
  bool HasCatalogChanged() { return database_.CatalogFingerprint() != surveyed_fingerprint_; }
  // Where the log will be once the transactions that have committed so far are in it.
  Lsn PresentEnd() { return database_.Settled(clock_).lsn; }
  // How much of the log may wait for an acknowledgement before that is a risk to the slot or a burden on the server.
  int64_t unconfirmed_bytes_max() const { return unconfirmed_bytes_max_; }
  // Removes the pipeline's state from the tables that it no longer mirrors, once another table holds that state.
  // Returns whether there were any.
  bool RetireOthers();
  // Hangs up. `is_at_end` says that the source has been read as far as was asked.
  void Close(bool is_at_end);
  // After a failure, removes the slot and the publication of a new pipeline that has committed nothing, since no
  // command could find them.
  void LeaveNothing();

 private:
  Error Stranded(const std::string& reason) const;
  void RequireSameStream() const;
  Surveyor::TableMappings Survey();
  void OpenTables();
  void RememberRestricted();
  void RequireServed(const std::optional<Slot>& slot);
  bool CopyTables(const std::optional<Slot>& slot, Plan& plan);
  bool AreAsSurveyed();

  Mirror& mirror_;
  FeedContext& context_;
  DestinationSet& destinations_ = context_.destinations;
  Clock& clock_ = context_.environment.clock;
  Database database_{mirror_.url()};
  const Address address_ = mirror_.ChooseAddress(destinations_, database_);
  std::unique_ptr<Database> replication_ = std::make_unique<Database>(OpenReplication(mirror_.url(), database_));
  const LogHistory history_{*replication_};
  const std::string stream_name_ = StreamOf(history_.system_id(), address_.slot);
  Publication publication_{database_, address_};
  Surveyor surveyor_ = mirror_.NewSurveyor(destinations_, database_, publication_, history_.system_id());
  std::deque<MirroredTable> tables_;
  std::map<const MirroredTable*, std::string> uncopied_;  // The tables that need a copy, with the reasons.
  std::unique_ptr<ReplicationStream> stream_;
  int64_t unconfirmed_bytes_max_ = INT64_MAX;
  Json surveyed_fingerprint_;
  bool has_retired_ = false;
  bool has_made_slot_ = false;
  bool is_new_ = false;  // Whether both the pipeline and its slot are new.
};

}  // namespace meltrun::ingest::postgres
