#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "ingest/kafka/cluster.h"
#include "ingest/kafka/side_reader.h"
#include "ingest/kafka/table_facts.h"

namespace meltrun::ingest {

// Where one partition is read from.
struct Start {
  std::string stream;
  std::string topic_id;
  Progress progress;
  int64_t origin = 0;  // For a table that has no position.
  int64_t end = 0;     // At `time_ms`.
  int64_t time_ms = 0;
  int64_t first_read_on = 0;          // Before this offset, no table goes on from an earlier run.
  int64_t lost_until = 0;             // Positions from the end up to this are in a log that has been cut back since.
  std::map<int, int64_t> cut_epochs;  // Where those leader epochs end that have lost records which were read.
  bool is_independent = false;        // Whether every table's position is. See Progress::IsIndependent.

  // The first offset that a table at `position`, which may be null, lacks.
  int64_t ReachOf(const Json& position) const;
};

// Decides where partitions are read from, and that nothing is skipped unasked: librdkafka would, and say nothing.
class Starts {
 public:
  struct Options {
    std::string place = "earliest";  // For a table without a position. As Cluster::Resolve takes it.
    bool skips_gaps = false;
    std::function<void(const std::string&)> notify;
    // What `place` meant at first. Copies share it, so that "latest" does not move on when a pipeline tries again.
    std::shared_ptr<std::optional<Offsets>> resolved = std::make_shared<std::optional<Offsets>>();
    TableFacts tables;
  };

  Starts(Options options, const KafkaAddress& address, Cluster& cluster, Clock& clock, Destinations& destinations,
         const Topics& topics);

  // Without those that no table wants. `topics` has theirs.
  std::map<Partition, Start> Of(const Offsets& partitions, const Topics& topics);

  // "latest" moves on, and until there is a table to store where it was, only the group's offsets can. They are
  // committed with this mark then. Null if there is no need.
  const char* MarkOfSoleOffsets();

  // Whether a table needs the topic's tombstones, and one that was first compacted at that time has expired by now.
  bool MayHaveLostTombstones(const std::string& topic, int64_t as_of_ms);
  int64_t FirstRemoved(const Partition& partition, int64_t from, int64_t until) const {
    return SideReader::FirstRemoved(address_, partition, from, until);
  }
  // Throws, unless gaps are skipped.
  void ReportGap(const std::string& what) const;

 private:
  table::Positions KnownInCluster() const;
  bool IsFirstRun() const;
  bool WasReplaced(const std::string& topic, const std::string& stream, const table::Positions& known) const;
  int64_t OriginOf(const Partition& partition, const Resumption& from, int64_t beginning);
  void FindCuts(const std::map<Partition, Resumption>& resumptions, const std::map<Partition, int>& leader_epochs,
                std::map<Partition, Start>& starts) const;
  void Place(const Partition& partition, const Resumption& from, int64_t beginning, Start& start) const;

  const Options options_;
  const KafkaAddress& address_;
  Cluster& cluster_;
  Clock& clock_;
  Destinations& destinations_;
  const Topics first_topics_;
  const bool is_first_run_ = IsFirstRun();
  bool has_no_table_ = is_first_run_;
  std::optional<Offsets> group_offsets_;
  std::map<std::string, std::optional<Millis>> tombstone_lifetimes_;
};

}  // namespace meltrun::ingest
