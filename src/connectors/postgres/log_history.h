#pragma once

#include <map>

#include "connectors/postgres/database.h"

// After a failover or a restore, a server can write different transactions at WAL positions that a mirror has already
// read. These types let a mirror check that the WAL before a table's position is still the one that it read.
namespace meltrun::ingest::postgres {

// A branch of the WAL. Promoting a standby starts a new one, and so does point-in-time recovery.
struct Timeline {
  int64_t id = 1;
  Lsn start = 0;  // Where it branched off. Distinguishes two promoted standbys that took the same id.

  bool operator==(const Timeline&) const = default;
};

// The last transaction that the slot sent before a table's position. Comparing it reveals a server that was restored
// from a copy of its disk, which stays on the same timeline.
struct LastTransaction {
  Lsn commit_lsn = 0;
  int64_t commit_time_us = 0;  // 0 if there was no transaction, and the slot just sent nothing from `commit_lsn` on.

  bool operator==(const LastTransaction&) const = default;
};

// What a mirrored table stores as its position in a replication slot.
struct MirrorPosition {
  WalPosition wal;
  Timeline timeline;
  LastTransaction last;
  Lsn changed = wal.lsn;  // The table has no change from a transaction that commits after this.

  // A stored position that names no timeline is taken to be on the first.
  static MirrorPosition FromJson(const Json& json);
  Json ToJson() const;
};

// The server's present timeline, and the timelines that have led to it.
class LogHistory {
 public:
  // Reads the history through a session of Database::Kind::kReplication.
  explicit LogHistory(Database& replication);

  // Identifies the database cluster. Its physical standbys have the same id.
  const std::string& system_id() const { return system_id_; }
  const Timeline& timeline() const { return timeline_; }
  // Returns where in this history a table at `position` can go on from. If the WAL forked before the position, that is
  // the fork. Returns nothing if the table may have changes that the server lacks.
  std::optional<MirrorPosition> Continuation(const MirrorPosition& position) const;

 private:
  struct Span {
    Lsn start;
    Lsn end;
  };

  std::string system_id_;
  Timeline timeline_;
  std::map<int64_t, Span> earlier_;  // The extent of each earlier timeline, by its id.
};

}  // namespace meltrun::ingest::postgres
