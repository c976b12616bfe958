#pragma once

#include <map>

#include "ingest/postgres/database.h"

// After a failover or a restore, a server can write other transactions at places in its log that a mirror has read
// already. These types let a mirror tell whether the log before a table's position is still the one that it read.
namespace meltrun::ingest::postgres {

// A branch of the log. Promoting a standby starts a new one, and so does recovering to a point in time.
struct Timeline {
  int64_t id = 1;
  Lsn start = 0;  // Tells apart two standbys that were both promoted, and took the same id.

  bool operator==(const Timeline&) const = default;
};

// The stream has no other transaction between this one and a table's position. It reveals a server that was restored
// from a copy of its disk, which stays on its timeline.
struct LastTransaction {
  Lsn commit_lsn = 0;
  int64_t commit_time_us = 0;  // 0 if there was no transaction, and the stream is just empty from `commit_lsn` on.

  bool operator==(const LastTransaction&) const = default;
};

// What a table stores as its position in a slot.
struct Position {
  Moment moment;
  Timeline timeline;
  LastTransaction last;

  // A position that names no timeline counts as one on the first.
  static Position FromJson(const Json& json);
  Json ToJson() const;
};

// The timelines that have led to the server's present one.
class LogHistory {
 public:
  explicit LogHistory(Database& replication);

  const std::string& system_id() const { return system_id_; }
  const Timeline& timeline() const { return timeline_; }
  // False if the log forked before `position`, so that a table there may have transactions that the server lacks.
  bool Contains(const Position& position) const;

 private:
  struct Span {
    Lsn start;
    Lsn end;
  };

  std::string system_id_;
  Timeline timeline_;
  std::map<int64_t, Span> earlier_;  // By the timelines' ids.
};

}  // namespace meltrun::ingest::postgres
