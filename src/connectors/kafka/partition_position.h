#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "connectors/kafka/client.h"

namespace meltrun::ingest {

// A position in a Kafka partition: the next offset to read, and what is needed to check later that the log still
// continues there. A stored position may lack every field but the offset.
struct PartitionPosition {
  int64_t offset = 0;

  // The leader epoch of the last record, or -1, and an offset that this epoch is known to have reached. If the epoch
  // ends sooner now, the log has been truncated.
  int epoch = -1;
  int64_t epoch_end = 0;

  // No unread tombstone for a key that has been read was compacted before this time. So none can have been lost until
  // delete.retention.ms later. 0 if it is not known.
  int64_t as_of_ms = 0;

  int partitions = 0;       // How many partitions the topic had.
  bool is_merging = false;  // Whether the next records may have been written while the topic had fewer.
  std::string topic_id;     // Set only if the stream's name lacks the id. See Cluster::StreamOf.

  // These convert from and to the JSON that tables store.
  static PartitionPosition From(const Json& position);
  Json ToPosition(const TopicPartition& partition) const;

  // Whether the partition can be read without merging, in a topic that now has `count` partitions.
  bool IsIndependent(int count) const { return partitions == count && !is_merging; }
};

// Returns the partition of a stored position, or nothing if it is not a Kafka position.
std::optional<TopicPartition> PartitionAt(const Json& position);

}  // namespace meltrun::ingest
