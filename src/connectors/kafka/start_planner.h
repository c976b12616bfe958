#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "connectors/kafka/cluster.h"
#include "connectors/kafka/side_reader.h"
#include "connectors/kafka/table_facts.h"

namespace meltrun::ingest {

// Where reading one partition begins, and what is needed to interpret each table's position in it.
struct PartitionStart {
  std::string stream;
  std::string topic_id;
  PartitionPosition position;  // Where reading begins: the lowest position that a table needs.
  int64_t origin = 0;          // The offset at which a table without a position begins.
  int64_t end = 0;             // The partition's end offset at `time_ms`.
  int64_t time_ms = 0;
  int64_t first_resumed_offset = 0;  // The lowest offset at which a table resumes an earlier run, or 0.
  int64_t lost_until = 0;  // Positions above `end` and up to this one refer to records that truncation has removed.
  std::map<int, int64_t> truncated_epochs;  // The new end of each leader epoch that has lost records which were read.
  bool is_independent = false;              // Whether PartitionPosition::IsIndependent holds for every table.

  // Returns the first offset that a table with the stored `position`, which may be null, still needs.
  int64_t ReachOf(const Json& position) const;
};
using StartMap = std::map<TopicPartition, PartitionStart>;

// Decides where each partition is read from, and detects gaps: records lost to retention, compaction, truncation or a
// recreated topic. librdkafka would skip those silently.
class StartPlanner {
 public:
  struct Options {
    std::string place = "earliest";  // Where a table without a position begins. See Cluster::Resolve.
    bool skips_gaps = false;         // Whether a gap is a notice, and not an error.
    std::function<void(const std::string&)> notify;
    // The offsets that `place` first resolved to. Copies of the options share them, so that "latest" does not move on
    // when a pipeline retries.
    std::shared_ptr<std::optional<Offsets>> resolved = std::make_shared<std::optional<Offsets>>();
    TableFacts tables;
  };

  // `topics` are those that exist when the source is opened. Partitions that appear later are read from their
  // beginning.
  StartPlanner(Options options, const KafkaAddress& address, Cluster& cluster, Clock& clock, RecordSink& sink,
               const Topics& topics);

  // Returns the start of each of `partitions` that some table wants. `topics` must describe their topics.
  StartMap Of(const Offsets& partitions, const Topics& topics);

  // Returns the metadata to commit with the group's offsets, or null if none is needed. The meaning of "latest" moves
  // on, and until a table exists to store it, only the group's offsets can. The mark tells the next run to use them.
  const char* GroupOffsetMark();

  // Whether a table needs the topic's tombstones, and a tombstone first compacted at `as_of_ms` has expired by now.
  bool MayHaveLostTombstones(const std::string& topic, int64_t as_of_ms);
  int64_t FirstRemoved(const TopicPartition& partition, int64_t from, int64_t until) const {
    return SideReader::FirstRemoved(address_, partition, from, until);
  }
  // Throws an error that says `what`, or only shows a notice if gaps are to be skipped.
  void ReportGap(const std::string& what) const;

 private:
  table::Positions KnownInCluster() const;
  // Whether no table has a position in any of the address's topics in this cluster.
  bool IsFirstRun() const;
  bool WasReplaced(const std::string& topic, const std::string& stream, const table::Positions& known) const;
  int64_t OriginOf(const TopicPartition& partition, const Resumption& from, int64_t beginning);
  void FindTruncations(const std::map<TopicPartition, Resumption>& resumptions,
                       const std::map<TopicPartition, Cluster::ListedOffset>& latest, StartMap& starts) const;
  void SetPosition(const TopicPartition& partition, const Resumption& from, int64_t beginning,
                   PartitionStart& start) const;

  const Options options_;
  const KafkaAddress& address_;
  Cluster& cluster_;
  Clock& clock_;
  RecordSink& sink_;
  const Topics first_topics_;
  const bool is_first_run_ = IsFirstRun();
  bool has_no_table_ = is_first_run_;
  std::optional<Offsets> group_offsets_;
};

}  // namespace meltrun::ingest
