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
#include "ingest/kafka/zones.h"

namespace meltrun::ingest {

struct Partition {
  std::string topic;
  int number = 0;

  // "orders[3]"
  std::string ToString() const;
  auto operator<=>(const Partition&) const = default;
};

using Offsets = std::map<Partition, int64_t>;
using PartitionList =
    std::unique_ptr<rd_kafka_topic_partition_list_t, decltype(&rd_kafka_topic_partition_list_destroy)>;

PartitionList ListOf(const Offsets& offsets, const char* metadata = nullptr);
Offsets OffsetsIn(const rd_kafka_topic_partition_list_t& list);

struct DestroyMessage {
  void operator()(rd_kafka_message_t* message) const { rd_kafka_message_destroy(message); }
};
using MessagePtr = std::unique_ptr<rd_kafka_message_t, DestroyMessage>;

// Whether it is neither a record nor the end of a partition.
inline bool IsFailure(const rd_kafka_message_t& message) {
  return message.err != RD_KAFKA_RESP_ERR_NO_ERROR && message.err != RD_KAFKA_RESP_ERR__PARTITION_EOF;
}
// Whether it says that the log does not have the offset that was to be read next.
inline bool IsOutOfRange(const rd_kafka_message_t& message) {
  return message.err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET || message.err == RD_KAFKA_RESP_ERR__LOG_TRUNCATION;
}
inline std::string_view ViewOf(const void* bytes, size_t size) { return {static_cast<const char*>(bytes), size}; }
// Destroys `error`, which may be null.
rd_kafka_resp_err_t TakeCode(rd_kafka_error_t* error);

// A connection to a cluster through librdkafka, metered, and with its complaints kept for error messages.
class KafkaClient {
 public:
  using OnRebalance = std::function<void(rd_kafka_resp_err_t kind, const Offsets& partitions)>;

  // Throws a usage error for a setting that librdkafka refuses.
  KafkaClient(const Properties& settings, OnRebalance on_rebalance = nullptr);
  KafkaClient(const KafkaClient&) = delete;
  ~KafkaClient();

  rd_kafka_t* get() const { return handle_; }
  Zones& zones() { return zones_; }

  // Waits for the answer of any broker.
  rd_kafka_resp_err_t Connect(Millis patience) const;
  // The next message, with some that have come after it. A rebalance ends the wait.
  std::vector<MessagePtr> Poll(Millis patience);

  // An outage, unless trying again cannot help.
  Error Failure(std::string_view action, rd_kafka_resp_err_t code) const;
  void Require(std::string_view action, rd_kafka_resp_err_t code) const;
  // Whether the brokers have turned down its credentials, or it their certificate.
  bool was_refused() const { return was_refused_; }

 private:
  void Intercept(rd_kafka_conf_t* conf);

  const std::string brokers_;
  const MeterPtr meter_ = CurrentMeter();  // For its threads.
  Zones zones_;
  const OnRebalance on_rebalance_;
  rd_kafka_t* handle_ = nullptr;
  bool is_waiting_ = false;
  std::atomic<bool> was_refused_ = false;
  mutable std::mutex mutex_;
  std::string complaint_;
};

}  // namespace meltrun::ingest
