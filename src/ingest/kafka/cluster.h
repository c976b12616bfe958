#pragma once

#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "ingest/kafka/address.h"
#include "ingest/kafka/progress.h"
#include "table/commit/positions.h"

namespace meltrun::ingest {

struct Topic {
  std::string id;  // Another one if the topic is deleted and created again.
  int partitions = 0;
  Racks racks;  // Of the brokers that have its replicas.
};
using Topics = std::map<std::string, Topic>;

// Every partition of `topics`, at the same offset.
Offsets EachPartition(const Topics& topics, int64_t offset);

// The positions whose keys start with `prefix`.
inline auto PositionsUnder(const table::Positions& positions, const std::string& prefix) {
  return std::ranges::subrange(positions.lower_bound(prefix), positions.lower_bound(prefix + '\xff'));
}

// Questions to a cluster. It has connections of its own, since a consumer's are busy with fetches that wait.
class Cluster {
 public:
  // Each is -1 if there is none.
  struct Listed {
    int64_t offset;
    int64_t time_ms;
    int leader_epoch;
  };

  Cluster(KafkaAddress address);

  std::vector<std::string> AllTopicNames();
  // Without those that do not exist.
  Topics Describe(const std::vector<std::string>& names);
  // Those that the address names or matches.
  Topics FindTopics();

  Offsets Beginnings(const Topics& topics) { return OffsetsAt(topics, RD_KAFKA_OFFSET_SPEC_EARLIEST); }
  // Where a consumer would stop for now, which is before any open transaction.
  Offsets Ends(const Topics& topics) { return OffsetsAt(topics, RD_KAFKA_OFFSET_SPEC_LATEST); }
  // The first record of each partition at or after a time, or with RD_KAFKA_OFFSET_SPEC_LATEST its end.
  std::map<Partition, Listed> List(const Topics& topics, int64_t time_ms);
  // How long a topic keeps a tombstone after compacting it. Nothing if it is not compacted.
  std::optional<Millis> TombstoneLifetime(const std::string& topic);
  // By what users type: earliest, latest, a time, group:NAME or offsets:FILE. A group or a file may leave some out.
  Offsets Resolve(const std::string& place, const Topics& topics);
  // With a `mark`, only those that were committed with it.
  Offsets OffsetsOfGroup(const std::string& group, const Topics& topics, std::string_view mark = "");
  // It fails while the group has members.
  void DeleteGroup(const std::string& group);

  // The identity that a partition's position is stored under. That has the topic's id, or its name if the `known`
  // positions began on brokers that had no ids yet.
  std::string StreamOf(const Partition& partition, const Topic& topic, const table::Positions& known);
  // What the streams of this cluster start with.
  const std::string& stream_prefix();

 private:
  using Event = std::unique_ptr<rd_kafka_event_t, decltype(&rd_kafka_event_destroy)>;
  using Send = std::function<void(rd_kafka_AdminOptions_t*, rd_kafka_queue_t*)>;

  Event Ask(std::string_view action, rd_kafka_admin_op_t kind, const Send& send);
  Offsets OffsetsAt(const Topics& topics, int64_t time_ms);

  const KafkaAddress address_;
  KafkaClient client_;
  std::string stream_prefix_;
};

// Throws a usage error unless Resolve takes it.
void RequirePlace(const std::string& place);

}  // namespace meltrun::ingest
