#pragma once

#include <map>
#include <set>

#include "connectors/kafka/address.h"
#include "connectors/kafka/client.h"

namespace meltrun::ingest {

// Reads partitions outside the consumer group, to merge them by time, or to check the log for gaps. Each partition has
// its own queue, and is not fetched while that queue is full.
class SideReader {
 public:
  // Connects to the cluster. `settings` override the defaults, which suit small fetches, and those of `address`
  // override both.
  SideReader(const KafkaAddress& address, Properties settings);
  ~SideReader();

  void Start(const TopicPartition& partition, int64_t offset);
  void Stop(const TopicPartition& partition);
  // Returns the partition's next record, end-of-partition event or error, or null if none came within `patience`.
  MessagePtr Next(const TopicPartition& partition, Millis patience);

  // A partition and one of its leader epochs.
  using Epoch = std::pair<TopicPartition, int>;
  // Returns the offset at which each epoch ends in the present log, leaving out epochs that the broker does not know.
  static std::map<Epoch, int64_t> EndsOfEpochs(const KafkaAddress& address, std::set<Epoch> epochs);
  // Returns the first offset in [from, until) that compaction has removed, or else `until`. Transaction markers and
  // aborted records, which a consumer also skips, do not count as removed.
  static int64_t FirstRemoved(const KafkaAddress& address, const TopicPartition& partition, int64_t from,
                              int64_t until);

 private:
  rd_kafka_topic_t* HandleOf(const std::string& topic);
  // Like Next, but throws if no message comes in time.
  MessagePtr Await(const TopicPartition& partition);

  KafkaClient client_;
  std::map<std::string, KafkaPtr<rd_kafka_topic_t>> topics_;
  std::set<TopicPartition> started_;
};

}  // namespace meltrun::ingest
