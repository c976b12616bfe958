#include "connectors/kafka/client.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <cstring>
#include <span>

#include "base/text.h"
#include "base/units.h"

namespace meltrun::ingest {
namespace {

KafkaClient& ClientOf(const rd_kafka_t* handle) { return *static_cast<KafkaClient*>(rd_kafka_opaque(handle)); }

std::vector<std::string> SettingNames(rd_kafka_conf_t* conf) {
  size_t count = 0;
  const char** dump = rd_kafka_conf_dump(conf, &count);
  std::vector<std::string> names;
  for (size_t i = 0; i < count; i += 2) names.emplace_back(dump[i]);
  rd_kafka_conf_dump_free(dump, count);
  return names;
}

}  // namespace

std::string TopicPartition::ToString() const { return fmt::format("{}[{}]", topic, number); }

PartitionList ListOf(const Offsets& offsets, const char* metadata) {
  PartitionList list(rd_kafka_topic_partition_list_new(static_cast<int>(offsets.size())),
                     rd_kafka_topic_partition_list_destroy);
  for (const auto& [partition, offset] : offsets) {
    rd_kafka_topic_partition_t& added =
        *rd_kafka_topic_partition_list_add(list.get(), partition.topic.c_str(), partition.number);
    added.offset = offset;
    added.metadata = metadata ? strdup(metadata) : nullptr;  // The list frees it.
    added.metadata_size = metadata ? std::strlen(metadata) : 0;
  }
  return list;
}

Offsets OffsetsIn(const rd_kafka_topic_partition_list_t& list) {
  Offsets offsets;
  for (const rd_kafka_topic_partition_t& one : std::span(list.elems, list.cnt))
    offsets[{one.topic, one.partition}] = one.offset;
  return offsets;
}

rd_kafka_resp_err_t TakeCode(rd_kafka_error_t* error) {
  const rd_kafka_resp_err_t code = rd_kafka_error_code(error);
  rd_kafka_error_destroy(error);
  return code;
}

KafkaClient::KafkaClient(const Properties& settings, OnRebalance on_rebalance)
    : brokers_(TextProperty(settings, "bootstrap.servers")),
      zones_(TextProperty(settings, "client.rack")),
      on_rebalance_(std::move(on_rebalance)) {
  KafkaPtr<rd_kafka_conf_t> conf(rd_kafka_conf_new(), rd_kafka_conf_destroy);
  std::array<char, 512> reason{};
  for (const auto& [name, value] : settings) {
    const rd_kafka_conf_res_t result =
        rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), reason.data(), reason.size());
    if (result == RD_KAFKA_CONF_OK) continue;
    throw Error::Usage(fmt::format("--kafka: {}", reason.data()),
                       result == RD_KAFKA_CONF_UNKNOWN ? "It takes librdkafka's settings. " +
                                                             SuggestAmong(name, SettingNames(conf.get()), "settings")
                                                       : "");
  }
  Intercept(conf.get());
  handle_ = rd_kafka_new(RD_KAFKA_CONSUMER, conf.get(), reason.data(), reason.size());
  if (handle_ == nullptr) throw Error::Usage(fmt::format("--kafka: {}", reason.data()));
  std::ignore = conf.release();
}

KafkaClient::~KafkaClient() { rd_kafka_destroy_flags(handle_, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE); }

void KafkaClient::Intercept(rd_kafka_conf_t* conf) {
  rd_kafka_conf_set_opaque(conf, this);
  rd_kafka_conf_set_log_cb(conf, [](const rd_kafka_t*, int level, const char* facility, const char* line) {
    constexpr int kDebugLevel = 7;  // Only with the setting `debug`.
    if (level == kDebugLevel) fmt::print(stderr, "kafka {}: {}\n", facility, line);
  });
  rd_kafka_conf_set_error_cb(conf, [](rd_kafka_t* handle, int code, const char* reason, void*) {
    KafkaClient& client = ClientOf(handle);
    if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) return;
    if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL) client.was_refused_ = true;
    const std::scoped_lock lock(client.mutex_);
    client.last_error_ = reason;
    static const RE2 kClutter(R"(^\S+/(bootstrap|\d+): | \(after \d+ms in state.*$)");
    RE2::GlobalReplace(&client.last_error_, kClutter, "");
  });
  if (on_rebalance_) {
    rd_kafka_conf_set_rebalance_cb(
        conf, [](rd_kafka_t* handle, rd_kafka_resp_err_t kind, rd_kafka_topic_partition_list_t* list, void*) {
          KafkaClient& client = ClientOf(handle);
          client.on_rebalance_(kind, OffsetsIn(*list));
          if (client.is_waiting_) rd_kafka_yield(handle);
        });
  }
  const auto on_new = [](rd_kafka_t* handle, const rd_kafka_conf_t*, void* client, char*, size_t) {
    const auto adopt = [](rd_kafka_t*, rd_kafka_thread_type_t, const char*, void* self) {
      ChargeThreadTo(static_cast<KafkaClient*>(self)->meter_);
      return RD_KAFKA_RESP_ERR_NO_ERROR;
    };
    const auto count = [](rd_kafka_t*, int, const char*, int32_t broker, int16_t, int16_t, int32_t, size_t size,
                          int64_t, rd_kafka_resp_err_t, void* self) {
      Count(Counter::kBrokerRequests);
      Count(Counter::kBrokerBytes, static_cast<int64_t>(size));
      Count(Counter::kCrossZoneBytes,
            static_cast<KafkaClient*>(self)->zones_.Receive(broker, static_cast<int64_t>(size)));
      return RD_KAFKA_RESP_ERR_NO_ERROR;
    };
    rd_kafka_interceptor_add_on_thread_start(handle, "meter", adopt, client);
    return rd_kafka_interceptor_add_on_response_received(handle, "meter", count, client);
  };
  rd_kafka_conf_interceptor_add_on_new(conf, "meter", on_new, this);
}

rd_kafka_resp_err_t KafkaClient::Connect(Millis patience) const {
  const rd_kafka_metadata_t* metadata = nullptr;
  const rd_kafka_resp_err_t code =
      rd_kafka_metadata(handle_, /*all_topics=*/0, nullptr, &metadata, static_cast<int>(patience.count()));
  if (code == RD_KAFKA_RESP_ERR_NO_ERROR) rd_kafka_metadata_destroy(metadata);
  return code;
}

// Polling for each message would read the clock three times, so most are taken as a batch. Only the first is waited
// for, because librdkafka would drop the message after a rebalance if a batch were told to yield.
std::vector<MessagePtr> KafkaClient::Poll(Millis patience) {
  is_waiting_ = true;
  std::array<rd_kafka_message_t*, 128> batch{
      rd_kafka_consumer_poll(handle_, static_cast<int>(std::max(patience, Millis(0)).count()))};
  is_waiting_ = false;
  if (batch[0] == nullptr) return {};
  const size_t most = std::min(batch.size() - 1, 256 * kKiB / (batch[0]->len + 1));
  rd_kafka_queue_t* queue = rd_kafka_queue_get_consumer(handle_);
  const ssize_t more = rd_kafka_consume_batch_queue(queue, /*timeout_ms=*/0, &batch[1], most);
  rd_kafka_queue_destroy(queue);
  return {batch.begin(), batch.begin() + 1 + std::max<ssize_t>(more, 0)};
}

Error KafkaClient::Failure(std::string_view action, rd_kafka_resp_err_t code) const {
  constexpr std::array kPermanentErrors = {RD_KAFKA_RESP_ERR__AUTHENTICATION,
                                           RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED,
                                           RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED,
                                           RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED,
                                           RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL,
                                           RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT,
                                           RD_KAFKA_RESP_ERR_NON_EMPTY_GROUP,
                                           RD_KAFKA_RESP_ERR__BAD_MSG,
                                           RD_KAFKA_RESP_ERR__BAD_COMPRESSION,
                                           RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED,
                                           RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE,
                                           RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE};
  const bool is_unreachable = code == RD_KAFKA_RESP_ERR__TIMED_OUT || code == RD_KAFKA_RESP_ERR__TRANSPORT ||
                              code == RD_KAFKA_RESP_ERR__AUTHENTICATION;
  const std::scoped_lock lock(mutex_);
  return Error(fmt::format("kafka://{}: cannot {}: {}", brokers_, action,
                           is_unreachable && !last_error_.empty() ? last_error_ : rd_kafka_err2str(code)),
               is_unreachable ? "Check the address, and --kafka security.protocol, ssl.ca.location, sasl.mechanism, "
                                "sasl.username and sasl.password."
                              : "",
               std::ranges::contains(kPermanentErrors, code) ? ErrorKind::kFailed : ErrorKind::kOutage);
}

void KafkaClient::Require(std::string_view action, rd_kafka_resp_err_t code) const {
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) throw Failure(action, code);
}

}  // namespace meltrun::ingest
