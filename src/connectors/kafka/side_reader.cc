#include "connectors/kafka/side_reader.h"

#include <re2/re2.h>

#include <span>

namespace meltrun::ingest {
namespace {

constexpr Millis kSideReaderPatience(30'000);

Properties SideReaderSettings(const KafkaAddress& address, Properties settings) {
  settings.insert({{"auto.offset.reset", "error"},
                   {"enable.auto.commit", "false"},
                   {"enable.auto.offset.store", "false"},
                   {"enable.partition.eof", "true"},
                   {"check.crcs", "true"},
                   {"fetch.wait.max.ms", "10"},
                   {"fetch.queue.backoff.ms", "1"},
                   {"fetch.max.bytes", "4194304"},
                   {"queued.max.messages.kbytes", "1024"}});
  return address.SettingsWithoutGroup(std::move(settings));
}

}  // namespace

SideReader::SideReader(const KafkaAddress& address, Properties settings)
    : client_(SideReaderSettings(address, std::move(settings))) {
  // Unless it is connected when it gets its partitions, librdkafka waits a second before it looks for their leaders.
  client_.Require("connect", client_.Connect(Millis(10'000)));
}

SideReader::~SideReader() {
  while (!started_.empty()) Stop(TopicPartition(*started_.begin()));
}

rd_kafka_topic_t* SideReader::HandleOf(const std::string& topic) {
  if (const auto known = topics_.find(topic); known != topics_.end()) return known->second.get();
  KafkaPtr<rd_kafka_topic_t> handle(rd_kafka_topic_new(client_.get(), topic.c_str(), nullptr), rd_kafka_topic_destroy);
  if (!handle) throw client_.Failure("read " + topic, rd_kafka_last_error());
  return topics_.emplace(topic, std::move(handle)).first->second.get();
}

void SideReader::Start(const TopicPartition& partition, int64_t offset) {
  if (rd_kafka_consume_start(HandleOf(partition.topic), partition.number, offset) != 0)
    throw client_.Failure("read " + partition.ToString(), rd_kafka_last_error());
  started_.insert(partition);
}

void SideReader::Stop(const TopicPartition& partition) {
  if (started_.erase(partition) > 0) rd_kafka_consume_stop(topics_.at(partition.topic).get(), partition.number);
}

MessagePtr SideReader::Next(const TopicPartition& partition, Millis patience) {
  MessagePtr message(rd_kafka_consume(HandleOf(partition.topic), partition.number, static_cast<int>(patience.count())));
  if (!message) rd_kafka_poll(client_.get(), 0);  // Drains librdkafka's error events, which would pile up.
  return message;
}

MessagePtr SideReader::Await(const TopicPartition& partition) {
  MessagePtr message = Next(partition, kSideReaderPatience);
  if (!message) throw client_.Failure("read " + partition.ToString(), RD_KAFKA_RESP_ERR__TIMED_OUT);
  return message;
}

// librdkafka has no call for Kafka's OffsetForLeaderEpoch request, but sends it to validate a seek. A seek past any
// real offset always fails that, with a message that holds the broker's answer.
std::map<SideReader::Epoch, int64_t> SideReader::EndsOfEpochs(const KafkaAddress& address, std::set<Epoch> epochs) {
  static const RE2 kAnswer(R"(broker end offset is (\d+))");
  std::map<Epoch, int64_t> ends;
  while (!epochs.empty()) {
    const std::map<TopicPartition, int> round(epochs.begin(), epochs.end());  // One epoch of each partition.
    SideReader reader(address, {});
    Offsets beyond;
    for (const auto& [partition, epoch] : round) {
      reader.Start(partition, RD_KAFKA_OFFSET_END);
      beyond[partition] = INT64_MAX / 2;
    }
    // A seek is validated only once the partition's leader is known.
    for (const auto& [partition, epoch] : round) reader.Await(partition);
    const PartitionList list = ListOf(beyond);
    for (rd_kafka_topic_partition_t& one : std::span(list->elems, list->cnt))
      rd_kafka_topic_partition_set_leader_epoch(&one, round.at({one.topic, one.partition}));
    reader.client_.Require("check its leader epochs",
                           TakeCode(rd_kafka_seek_partitions(reader.client_.get(), list.get(),
                                                             static_cast<int>(kSideReaderPatience.count()))));
    for (const auto& [partition, epoch] : round) {
      MessagePtr message = reader.Await(partition);
      while (!IsFailure(*message)) message = reader.Await(partition);
      if (!IsOutOfRange(*message)) throw reader.client_.Failure("read " + partition.ToString(), message->err);
      if (int64_t end = 0; RE2::PartialMatch(rd_kafka_message_errstr(message.get()), kAnswer, &end))
        ends[{partition, epoch}] = end;
      epochs.erase({partition, epoch});
    }
  }
  return ends;
}

// librdkafka never returns a transaction marker, but does move its position past one. So this takes one entry of the
// queue at a time, and looks for a jump in the position.
int64_t SideReader::FirstRemoved(const KafkaAddress& address, const TopicPartition& partition, int64_t from,
                                 int64_t until) {
  KafkaAddress unisolated = address;
  unisolated.settings["isolation.level"] = "read_uncommitted";
  SideReader reader(unisolated, {{"consume.callback.max.messages", "1"}});
  reader.Start(partition, from);
  const PartitionList position = ListOf({{partition, 0}});
  const auto keep_code = [](rd_kafka_message_t* message, void* code) {
    *static_cast<rd_kafka_resp_err_t*>(code) = message->err;
  };
  for (int64_t next = from; next < until;) {
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
    if (rd_kafka_consume_callback(reader.HandleOf(partition.topic), partition.number,
                                  static_cast<int>(kSideReaderPatience.count()), keep_code, &code) <= 0)
      code = RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (code == RD_KAFKA_RESP_ERR__PARTITION_EOF) return next;
    reader.client_.Require("read " + partition.ToString(), code);
    rd_kafka_position(reader.client_.get(), position.get());
    const int64_t reached = position->elems[0].offset;
    if (reached > next + 1) return next;
    next = std::max(next, reached);
  }
  return until;
}

}  // namespace meltrun::ingest
