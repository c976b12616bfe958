#pragma once

#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "connectors/kafka/address.h"
#include "connectors/kafka/partition_position.h"
#include "table/commit/positions.h"

namespace meltrun::ingest {

// What the cluster says about a topic.
struct Topic {
  std::string id;  // Changes if the topic is deleted and created again. It is the name on brokers without ids.
  int partitions = 0;
  Racks racks;  // The racks of the brokers that hold its replicas.
};
using Topics = std::map<std::string, Topic>;  // By name.

// How long a topic keeps its records. Nothing stands for no limit.
struct TopicRetention {
  std::optional<Millis> time;
  std::optional<int64_t> bytes;          // For each partition.
  std::optional<Millis> tombstone_time;  // From when a tombstone was compacted.
};

// Maps every partition of `topics` to `offset`.
Offsets EachPartition(const Topics& topics, int64_t offset);

// Returns the range of `positions` whose keys start with `prefix`.
inline auto PositionsUnder(const table::Positions& positions, const std::string& prefix) {
  return std::ranges::subrange(positions.lower_bound(prefix), positions.lower_bound(prefix + '\xff'));
}

// Sends metadata and admin requests to a Kafka cluster. It has its own connections, since those of a consumer are busy
// with long-polling fetches.
class Cluster {
 public:
  // The answer to a ListOffsets request for one partition. A field is -1 if the broker has no value for it.
  struct ListedOffset {
    int64_t offset;
    int64_t time_ms;
    int leader_epoch;
  };

  Cluster(KafkaAddress address);

  std::vector<std::string> AllTopicNames();
  // Describes the named topics, leaving out any that do not exist.
  Topics Describe(const std::vector<std::string>& names);
  // Describes the existing topics that the address lists or matches.
  Topics FindTopics();

  Offsets Beginnings(const Topics& topics) { return OffsetsAt(topics, RD_KAFKA_OFFSET_SPEC_EARLIEST); }
  // The offsets at which a consumer would stop for now. By default, that is before any open transaction.
  Offsets Ends(const Topics& topics) { return OffsetsAt(topics, RD_KAFKA_OFFSET_SPEC_LATEST); }
  // Finds the first record of each partition at or after `time_ms`, which may also be an RD_KAFKA_OFFSET_SPEC_
  // constant.
  std::map<TopicPartition, ListedOffset> List(const Topics& topics, int64_t time_ms);
  // A topic's retention settings. The brokers are asked only once for each topic.
  const TopicRetention& RetentionOf(const std::string& topic);
  // Turns a place as users write it into offsets: earliest, latest, a time, group:NAME or offsets:FILE. A group or a
  // file may leave out some partitions.
  Offsets Resolve(const std::string& place, const Topics& topics);
  // Returns a consumer group's committed offsets. With a `mark`, it returns only those that have that metadata.
  Offsets OffsetsOfGroup(const std::string& group, const Topics& topics, std::string_view mark = "");
  // Deletes a consumer group if it exists. Throws if the group has members.
  void DeleteGroup(const std::string& group);

  // Returns the stream name under which a partition's position is stored: "kafka:CLUSTER_ID:TOPIC_ID:NUMBER". It has
  // the topic's name in place of its id if the `known` positions were begun on brokers that had no ids yet.
  std::string StreamOf(const TopicPartition& partition, const Topic& topic, const table::Positions& known);
  // Returns "kafka:CLUSTER_ID:". The first call connects to the cluster.
  const std::string& stream_prefix();

 private:
  using Event = KafkaPtr<rd_kafka_event_t>;
  using Send = std::function<void(rd_kafka_AdminOptions_t*, rd_kafka_queue_t*)>;

  // Sends an admin request with `send`, and waits for its result.
  Event Request(std::string_view action, rd_kafka_admin_op_t kind, const Send& send);
  Offsets OffsetsAt(const Topics& topics, int64_t time_ms);

  const KafkaAddress address_;
  KafkaClient client_;
  std::string stream_prefix_;
  std::map<std::string, TopicRetention> retentions_;
};

// Throws a usage error unless `place` has one of the forms that Cluster::Resolve accepts.
void RequirePlace(const std::string& place);

}  // namespace meltrun::ingest
