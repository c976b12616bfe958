#pragma once

#include <librdkafka/rdkafka.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/clock.h"
#include "base/error.h"
#include "base/meter.h"
#include "base/properties.h"
#include "connectors/kafka/cross_zone_counter.h"

namespace meltrun::ingest {

struct TopicPartition {
  std::string topic;
  int number = 0;

  // Like "orders[3]".
  std::string ToString() const;
  auto operator<=>(const TopicPartition&) const = default;
};

using Offsets = std::map<TopicPartition, int64_t>;
// Owns an object of librdkafka. The constructor takes the object and the function that destroys it.
template <class T>
using KafkaPtr = std::unique_ptr<T, void (*)(T*)>;
using PartitionList = KafkaPtr<rd_kafka_topic_partition_list_t>;

// These convert to and from librdkafka's list of partitions. `metadata` is committed along with each offset.
PartitionList ListOf(const Offsets& offsets, const char* metadata = nullptr);
Offsets OffsetsIn(const rd_kafka_topic_partition_list_t& list);

struct DestroyMessage {
  void operator()(rd_kafka_message_t* message) const { rd_kafka_message_destroy(message); }
};
using MessagePtr = std::unique_ptr<rd_kafka_message_t, DestroyMessage>;

// Whether a message is an error, and not a record or the end of a partition.
inline bool IsFailure(const rd_kafka_message_t& message) {
  return message.err != RD_KAFKA_RESP_ERR_NO_ERROR && message.err != RD_KAFKA_RESP_ERR__PARTITION_EOF;
}
// Whether a message says that the log does not have the offset that was to be read next.
inline bool IsOutOfRange(const rd_kafka_message_t& message) {
  return message.err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET || message.err == RD_KAFKA_RESP_ERR__LOG_TRUNCATION;
}
inline std::string_view ViewOf(const void* bytes, size_t size) { return {static_cast<const char*>(bytes), size}; }
// Returns the code of `error`, which may be null, and destroys it.
rd_kafka_resp_err_t TakeCode(rd_kafka_error_t* error);

// Owns a librdkafka consumer handle. It meters the traffic, and keeps librdkafka's last error for use in error
// messages.
class KafkaClient {
 public:
  // Called when the consumer group assigns or revokes partitions. `kind` says which.
  using OnRebalance = std::function<void(rd_kafka_resp_err_t kind, const Offsets& partitions)>;

  // Throws a usage error for a setting that librdkafka refuses.
  KafkaClient(const Properties& settings, OnRebalance on_rebalance = nullptr);
  KafkaClient(const KafkaClient&) = delete;
  ~KafkaClient();

  rd_kafka_t* get() const { return handle_; }
  CrossZoneCounter& zones() { return zones_; }

  // Waits up to `patience` for any broker to answer.
  rd_kafka_resp_err_t Connect(Millis patience) const;
  // Waits up to `patience` for a message, and returns it with some that are already queued behind it. A rebalance ends
  // the wait.
  std::vector<MessagePtr> Poll(Millis patience);

  // Makes the error "cannot <action>: ..." for `code`. Its kind is kOutage, unless retrying cannot help.
  Error Failure(std::string_view action, rd_kafka_resp_err_t code) const;
  // Throws Failure(action, code) unless `code` means success.
  void Require(std::string_view action, rd_kafka_resp_err_t code) const;
  // Whether authentication or the TLS handshake has failed.
  bool was_refused() const { return was_refused_; }

 private:
  // Installs the callbacks for logs, errors, rebalances and metering.
  void Intercept(rd_kafka_conf_t* conf);

  const std::string brokers_;
  const MeterPtr meter_ = CurrentMeter();  // librdkafka's threads are charged to this meter.
  CrossZoneCounter zones_;
  const OnRebalance on_rebalance_;
  rd_kafka_t* handle_ = nullptr;
  bool is_waiting_ = false;  // Whether Poll is waiting for its first message.
  std::atomic<bool> was_refused_ = false;
  mutable std::mutex mutex_;  // Guards `last_error_`.
  std::string last_error_;
};

}  // namespace meltrun::ingest
