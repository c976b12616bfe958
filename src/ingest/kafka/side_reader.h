#pragma once

#include <map>
#include <set>

#include "ingest/kafka/address.h"
#include "ingest/kafka/client.h"

namespace meltrun::ingest {

// Reads partitions outside the consumer group. Each has a queue of its own, and is not fetched while that is full.
class SideReader {
 public:
  // `settings` go over those for a backlog of small fetches, and the user's go over both.
  SideReader(const KafkaAddress& address, Properties settings);
  ~SideReader();

  void Start(const Partition& partition, int64_t offset);
  void Stop(const Partition& partition);
  // A record, the partition's present end or an error. Null if none came in time.
  MessagePtr Next(const Partition& partition, Millis patience);

  // Where each leader epoch ends in its partition's present log. Without those that the broker does not know.
  using Epoch = std::pair<Partition, int>;
  static std::map<Epoch, int64_t> EndsOfEpochs(const KafkaAddress& address, std::set<Epoch> epochs);
  // The first offset from `from` that compaction has removed, or else `until`. A consumer also skips the markers of
  // transactions and aborted records, which are not missing.
  static int64_t FirstRemoved(const KafkaAddress& address, const Partition& partition, int64_t from, int64_t until);

 private:
  using TopicHandle = std::unique_ptr<rd_kafka_topic_t, decltype(&rd_kafka_topic_destroy)>;

  rd_kafka_topic_t* HandleOf(const std::string& topic);
  MessagePtr Await(const Partition& partition);

  KafkaClient client_;
  std::map<std::string, TopicHandle> topics_;
  std::set<Partition> started_;
};

}  // namespace meltrun::ingest
