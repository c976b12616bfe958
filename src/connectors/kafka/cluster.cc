#include "connectors/kafka/cluster.h"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include "base/datetime.h"
#include "storage/local_store.h"

namespace meltrun::ingest {
namespace {

constexpr int kTimeoutMs = 10'000;

// Reads a file in the format of Spark's startingOffsets: {"orders": {"0": 120, "1": 98}}.
Offsets OffsetsInFile(const std::string& path) {
  const BufferPtr text = storage::LocalStore().Read(storage::LocalLocation(path));
  const Json json = Json::parse(std::string_view(*text), nullptr, /*allow_exceptions=*/false);
  const auto require = [&](bool holds) {
    if (!holds)
      throw Error(fmt::format("{} is not a file of offsets", path),
                  R"(Write the next offset to read in each partition, like {"orders": {"0": 120, "1": 98}}.)");
  };
  require(json.is_object());
  Offsets offsets;
  for (const auto& [topic, partitions] : json.items()) {
    require(partitions.is_object());
    for (const auto& [name, offset] : partitions.items()) {
      int number = 0;
      require(absl::SimpleAtoi(name, &number) && offset.is_number_unsigned() && offset.get<uint64_t>() <= INT64_MAX);
      offsets[{topic, number}] = offset;
    }
  }
  return offsets;
}

Racks RacksOf(std::span<const rd_kafka_TopicPartitionInfo_t*> partitions) {
  Racks racks;
  for (const rd_kafka_TopicPartitionInfo_t* partition : partitions) {
    size_t count = 0;
    const rd_kafka_Node_t** replicas = rd_kafka_TopicPartitionInfo_replicas(partition, &count);
    for (const rd_kafka_Node_t* broker : std::span(replicas, count)) {
      if (const char* rack = rd_kafka_Node_rack(broker); rack != nullptr && *rack != '\0')
        racks[rd_kafka_Node_id(broker)] = rack;
    }
  }
  return racks;
}

}  // namespace

Offsets EachPartition(const Topics& topics, int64_t offset) {
  Offsets offsets;
  for (const auto& [name, topic] : topics) {
    for (int number = 0; number < topic.partitions; ++number) offsets[{name, number}] = offset;
  }
  return offsets;
}

Cluster::Cluster(KafkaAddress address) : address_(std::move(address)), client_(address_.SettingsWithoutGroup({})) {}

Cluster::Event Cluster::Request(std::string_view action, rd_kafka_admin_op_t kind, const Send& send) {
  const KafkaPtr<rd_kafka_queue_t> queue(rd_kafka_queue_new(client_.get()), rd_kafka_queue_destroy);
  const KafkaPtr<rd_kafka_AdminOptions_t> options(rd_kafka_AdminOptions_new(client_.get(), kind),
                                                  rd_kafka_AdminOptions_destroy);
  rd_kafka_AdminOptions_set_request_timeout(options.get(), kTimeoutMs, nullptr, 0);
  send(options.get(), queue.get());
  constexpr int kStepMs = 100;
  for (int waited_ms = 0; waited_ms < 2 * kTimeoutMs; waited_ms += kStepMs) {
    Event event(rd_kafka_queue_poll(queue.get(), kStepMs), rd_kafka_event_destroy);
    rd_kafka_poll(client_.get(), 0);
    if (!event) continue;
    client_.Require(action, rd_kafka_event_error(event.get()));
    return event;
  }
  throw client_.Failure(action, RD_KAFKA_RESP_ERR__TIMED_OUT);
}

const std::string& Cluster::stream_prefix() {
  if (!stream_prefix_.empty()) return stream_prefix_;
  // Waits in short steps, so that a wrong password is reported at once.
  for (Millis patience(100); client_.Connect(patience) != RD_KAFKA_RESP_ERR_NO_ERROR; patience *= 2) {
    rd_kafka_poll(client_.get(), 0);
    if (client_.was_refused()) throw client_.Failure("connect", RD_KAFKA_RESP_ERR__AUTHENTICATION);
    if (patience.count() > kTimeoutMs / 2) throw client_.Failure("connect", RD_KAFKA_RESP_ERR__TIMED_OUT);
  }
  char* id = rd_kafka_clusterid(client_.get(), kTimeoutMs);
  stream_prefix_ = fmt::format("kafka:{}:", id ? id : "");
  rd_kafka_mem_free(client_.get(), id);
  return stream_prefix_;
}

std::string Cluster::StreamOf(const TopicPartition& partition, const Topic& topic, const table::Positions& known) {
  const std::string by_id = fmt::format("{}{}:", stream_prefix(), topic.id);
  const std::string by_name = fmt::format("{}{}:", stream_prefix(), partition.topic);
  const auto is_of_this_id = [&](const auto& entry) { return entry.second.value("topic_id", topic.id) == topic.id; };
  const bool keeps_name = PositionsUnder(known, by_id).empty() && !PositionsUnder(known, by_name).empty() &&
                          std::ranges::all_of(PositionsUnder(known, by_name), is_of_this_id);
  return (keeps_name ? by_name : by_id) + std::to_string(partition.number);
}

std::vector<std::string> Cluster::AllTopicNames() {
  stream_prefix();
  const rd_kafka_metadata_t* metadata = nullptr;
  client_.Require("list its topics",
                  rd_kafka_metadata(client_.get(), /*all_topics=*/1, nullptr, &metadata, kTimeoutMs));
  std::vector<std::string> names;
  for (const rd_kafka_metadata_topic_t& topic : std::span(metadata->topics, metadata->topic_cnt))
    names.emplace_back(topic.topic);
  rd_kafka_metadata_destroy(metadata);
  return names;
}

Topics Cluster::Describe(const std::vector<std::string>& names) {
  stream_prefix();
  if (names.empty()) return {};
  const Event event = Request("describe its topics", RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, [&](auto* options, auto* queue) {
    std::vector<const char*> texts;
    const std::set distinct(std::from_range, names);
    for (const std::string& name : distinct) texts.push_back(name.c_str());
    rd_kafka_TopicCollection_t* collection = rd_kafka_TopicCollection_of_topic_names(texts.data(), texts.size());
    rd_kafka_DescribeTopics(client_.get(), collection, options, queue);
    rd_kafka_TopicCollection_destroy(collection);
  });
  size_t count = 0;
  const auto** described =
      rd_kafka_DescribeTopics_result_topics(rd_kafka_event_DescribeTopics_result(event.get()), &count);
  Topics topics;
  for (const rd_kafka_TopicDescription_t* one : std::span(described, count)) {
    const std::string name = rd_kafka_TopicDescription_name(one);
    const rd_kafka_resp_err_t code = rd_kafka_error_code(rd_kafka_TopicDescription_error(one));
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) continue;
    client_.Require("describe topic " + name, code);
    size_t partitions = 0;
    const auto** infos = rd_kafka_TopicDescription_partitions(one, &partitions);
    const rd_kafka_Uuid_t* id = rd_kafka_TopicDescription_topic_id(one);
    // Brokers before 2.8 have no ids.
    const bool has_id = rd_kafka_Uuid_most_significant_bits(id) != 0 || rd_kafka_Uuid_least_significant_bits(id) != 0;
    topics[name] = {has_id ? rd_kafka_Uuid_base64str(id) : name, static_cast<int>(partitions),
                    RacksOf({infos, partitions})};
  }
  return topics;
}

Topics Cluster::FindTopics() {
  std::vector<std::string> names = address_.topic_pattern.empty() ? address_.topics : AllTopicNames();
  std::erase_if(names, [&](const std::string& name) { return !address_.Reads(name); });
  return Describe(names);
}

Offsets Cluster::OffsetsAt(const Topics& topics, int64_t time_ms) {
  Offsets offsets;
  for (const auto& [partition, listed] : List(topics, time_ms)) offsets[partition] = listed.offset;
  return offsets;
}

std::map<TopicPartition, Cluster::ListedOffset> Cluster::List(const Topics& topics, int64_t time_ms) {
  const bool sees_open = TextProperty(address_.settings, "isolation.level") == "read_uncommitted";
  std::map<TopicPartition, ListedOffset> offsets;
  // A partition that has just been created, or has just moved, has no leader for a moment.
  for (int attempts_left = 20; !topics.empty(); std::this_thread::sleep_for(Millis(250))) {
    const Event event = Request("list its offsets", RD_KAFKA_ADMIN_OP_LISTOFFSETS, [&](auto* options, auto* queue) {
      rd_kafka_AdminOptions_set_isolation_level(
          options, sees_open ? RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED : RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED);
      rd_kafka_ListOffsets(client_.get(), ListOf(EachPartition(topics, time_ms)).get(), options, queue);
    });
    size_t count = 0;
    const auto** answers = rd_kafka_ListOffsets_result_infos(rd_kafka_event_ListOffsets_result(event.get()), &count);
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
    for (const rd_kafka_ListOffsetsResultInfo_t* answer : std::span(answers, count)) {
      const rd_kafka_topic_partition_t& one = *rd_kafka_ListOffsetsResultInfo_topic_partition(answer);
      offsets[{one.topic, one.partition}] = {one.offset, rd_kafka_ListOffsetsResultInfo_timestamp(answer),
                                             rd_kafka_topic_partition_get_leader_epoch(&one)};
      if (one.err != RD_KAFKA_RESP_ERR_NO_ERROR) code = one.err;
    }
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) break;
    if (Error error = client_.Failure("list its offsets", code);
        --attempts_left == 0 || error.kind() != ErrorKind::kOutage)
      throw std::move(error);
  }
  return offsets;
}

const TopicRetention& Cluster::RetentionOf(const std::string& topic) {
  if (const auto known = retentions_.find(topic); known != retentions_.end()) return known->second;
  const std::string action = "get the settings of topic " + topic;
  const Event event = Request(action, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, [&](auto* options, auto* queue) {
    rd_kafka_ConfigResource_t* resource = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.c_str());
    rd_kafka_DescribeConfigs(client_.get(), &resource, 1, options, queue);
    rd_kafka_ConfigResource_destroy(resource);
  });
  size_t count = 0;
  const rd_kafka_ConfigResource_t* resource =
      *rd_kafka_DescribeConfigs_result_resources(rd_kafka_event_DescribeConfigs_result(event.get()), &count);
  // A user who may only read a topic is not shown its settings. It then counts as compacted, with Kafka's default.
  if (const auto code = rd_kafka_ConfigResource_error(resource); code != RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
    client_.Require(action, code);
  const rd_kafka_ConfigEntry_t** entries = rd_kafka_ConfigResource_configs(resource, &count);
  Properties settings;
  for (const rd_kafka_ConfigEntry_t* entry : std::span(entries, count)) {
    if (const char* value = rd_kafka_ConfigEntry_value(entry)) settings[rd_kafka_ConfigEntry_name(entry)] = value;
  }
  const std::string policy = TextProperty(settings, "cleanup.policy", "compact");
  const auto limit = [&](const char* name) {
    const int64_t value = policy.contains("delete") ? IntegerProperty(settings, name, -1) : -1;
    return value < 0 ? std::nullopt : std::optional(value);
  };
  TopicRetention retention{limit("retention.ms").transform([](int64_t ms) { return Millis(ms); }),
                           limit("retention.bytes")};
  if (policy.contains("compact"))
    retention.tombstone_time = Millis(IntegerProperty(settings, "delete.retention.ms", 86'400'000));
  return retentions_[topic] = retention;
}

Offsets Cluster::OffsetsOfGroup(const std::string& group, const Topics& topics, std::string_view mark) {
  if (topics.empty()) return {};
  const std::string action = "get the offsets of group " + group;
  const Event event = Request(action, RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS, [&](auto* options, auto* queue) {
    auto* request = rd_kafka_ListConsumerGroupOffsets_new(group.c_str(), ListOf(EachPartition(topics, 0)).get());
    rd_kafka_ListConsumerGroupOffsets(client_.get(), &request, 1, options, queue);
    rd_kafka_ListConsumerGroupOffsets_destroy(request);
  });
  size_t count = 0;
  const auto* result = *rd_kafka_ListConsumerGroupOffsets_result_groups(
      rd_kafka_event_ListConsumerGroupOffsets_result(event.get()), &count);
  client_.Require(action, rd_kafka_error_code(rd_kafka_group_result_error(result)));
  Offsets offsets;
  const rd_kafka_topic_partition_list_t& list = *rd_kafka_group_result_partitions(result);
  for (const rd_kafka_topic_partition_t& one : std::span(list.elems, list.cnt)) {
    const std::string_view own(static_cast<const char*>(one.metadata), one.metadata_size);
    if (one.offset >= 0 && (mark.empty() || own == mark)) offsets[{one.topic, one.partition}] = one.offset;
  }
  return offsets;
}

void Cluster::DeleteGroup(const std::string& group) {
  stream_prefix();
  const std::string action = "delete group " + group;
  const Event event = Request(action, RD_KAFKA_ADMIN_OP_DELETEGROUPS, [&](auto* options, auto* queue) {
    auto* request = rd_kafka_DeleteGroup_new(group.c_str());
    rd_kafka_DeleteGroups(client_.get(), &request, 1, options, queue);
    rd_kafka_DeleteGroup_destroy(request);
  });
  size_t count = 0;
  const auto* result = *rd_kafka_DeleteGroups_result_groups(rd_kafka_event_DeleteGroups_result(event.get()), &count);
  if (const rd_kafka_resp_err_t code = rd_kafka_error_code(rd_kafka_group_result_error(result));
      code != RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND)
    client_.Require(action, code);
}

Offsets Cluster::Resolve(const std::string& place, const Topics& topics) {
  std::string_view rest = place;
  if (place == "earliest") return Beginnings(topics);
  if (place == "latest") return Ends(topics);
  if (absl::ConsumePrefix(&rest, "offsets:")) return OffsetsInFile(std::string(rest));
  if (absl::ConsumePrefix(&rest, "group:")) {
    Offsets offsets = OffsetsOfGroup(std::string(rest), topics);
    if (offsets.empty() && !topics.empty())
      throw Error(fmt::format("group {} has no offsets in these topics", rest), "Check its name.");
    return offsets;
  }
  const Offsets ends = Ends(topics);
  const Int128 nanos = ParseTimestamp(place).value_or(Timestamp()).nanos;
  Offsets offsets = OffsetsAt(topics, std::max<int64_t>(0, static_cast<int64_t>(nanos / kMillisecond)));
  for (auto& [partition, offset] : offsets) {
    if (offset < 0) offset = ends.at(partition);  // All records are older.
  }
  return offsets;
}

void RequirePlace(const std::string& place) {
  if (place == "earliest" || place == "latest" || place.starts_with("group:") || place.starts_with("offsets:") ||
      ParseTimestamp(place))
    return;
  throw Error::Usage(fmt::format("\"{}\" is no place in a topic", place),
                     "Give earliest, latest, a time like 2024-03-01T12:30:00Z, group:NAME or offsets:FILE.");
}

}  // namespace meltrun::ingest
