#include "ingest/kafka/kafka_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "ingest/source/messages.h"

namespace meltrun::ingest {
namespace {

constexpr int64_t kSilenceMsMax = 30'000;
constexpr int64_t kDiscoveryMsMax = 30'000;

std::string_view ViewOf(const void* bytes, size_t size) { return {static_cast<const char*>(bytes), size}; }

rd_kafka_resp_err_t TakeCode(rd_kafka_error_t* error) {
  const rd_kafka_resp_err_t code = rd_kafka_error_code(error);
  rd_kafka_error_destroy(error);
  return code;
}

}  // namespace

struct KafkaSource::PartitionBlock final : Messages {
  Json PositionAfter(size_t count) const override {
    return KafkaPosition({topic, partition}, count == records.size() ? end : records[count].offset);
  }
  int64_t ReachOf(const Json& position) const override {
    if (position.is_null()) return start.origin;
    const int64_t offset = position.at("offset");
    return offset > start.end && offset <= start.lost_until ? start.end : offset;
  }
  std::string PlaceOf(size_t record) const override {
    return fmt::format("{}[{}] offset {}", topic, partition, records[record].offset);
  }

  int64_t end = 0;
  Start start;
};

Properties ConsumerSettings(const KafkaSource::Options& options, int64_t memory_bytes) {
  // A fetch may be ten times its size once it is unpacked.
  const int64_t fetch_bytes = std::clamp(memory_bytes / 64, kMiB, 12 * kMiB);
  const int64_t wait_ms = options.follows ? std::clamp<int64_t>(options.freshness.count() / 4, 10, 5'000) : 10;
  Properties settings = {
      {"group.id", options.address.group()},
      {"enable.auto.commit", "false"},
      {"enable.auto.offset.store", "false"},
      {"auto.offset.reset", "error"},
      {"enable.partition.eof", "true"},
      {"isolation.level", "read_committed"},
      {"check.crcs", "true"},
      {"fetch.wait.max.ms", std::to_string(wait_ms)},
      {"fetch.min.bytes", std::to_string(options.follows ? std::min(2 * kMiB, fetch_bytes / 2) : 1)},
      {"fetch.max.bytes", std::to_string(fetch_bytes)},
      {"max.partition.fetch.bytes", std::to_string(fetch_bytes)},
      // Once this much waits, nothing more is fetched.
      {"queued.max.messages.kbytes", std::to_string(fetch_bytes / kKiB)},
      {"fetch.queue.backoff.ms", "10"},
      {"topic.metadata.refresh.interval.ms", "30000"},
  };
  if (TextProperty(options.address.settings, "group.protocol") != "consumer")
    settings.insert({{"partition.assignment.strategy", "cooperative-sticky"}, {"session.timeout.ms", "10000"}});
  return options.address.SettingsOver(std::move(settings));
}

KafkaSource::KafkaSource(const table::Environment& environment, Options options)
    : options_(std::move(options)),
      clock_(environment.clock),
      cluster_(options_.address),
      consumer_(ConsumerSettings(options_, environment.memory_bytes),
                [this](rd_kafka_resp_err_t kind, const Offsets& partitions) {
                  if (is_closing_) return Unassign(partitions);
                  rebalance_ = {kind, partitions};
                }) {}

KafkaSource::~KafkaSource() {
  is_closing_ = true;
  readings_.clear();
  if (rebalance_ && rebalance_->kind == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS && is_incremental()) {
    TakeCode(rd_kafka_incremental_assign(consumer_.get(), ListOf({}).get()));
  } else if (rebalance_) {
    Unassign(rebalance_->partitions);
  }
  rd_kafka_consumer_close(consumer_.get());
}

void KafkaSource::Open(Destinations& destinations) {
  destinations_ = &destinations;
  const Topics topics = cluster_.FindTopics();
  for (const std::string& name : options_.address.topics) {
    if (topics.contains(name)) continue;
    const std::string hint = SuggestAmong(name, cluster_.AllTopicNames(), "topics");
    if (!options_.follows)
      throw Error(fmt::format("kafka://{} has no topic {}", options_.address.brokers, name), hint,
                  ErrorKind::kNotFound);
    options_.starts.notify(fmt::format("waiting for topic {} to be created. {}", name, hint));
  }
  if (topics.empty() && options_.address.topics.empty())
    options_.starts.notify("no topic matches the pattern as a whole");
  starts_.emplace(options_.starts, options_.address, cluster_, destinations, topics);
  rd_kafka_poll_set_consumer(consumer_.get());
  if (options_.follows) return Subscribe(topics);
  // Unless it is connected when it gets its partitions, librdkafka waits a second before it looks for their leaders.
  consumer_.Require("connect", consumer_.Connect(Millis(10'000)));
  Assign(EachPartition(topics, 0));
}

void KafkaSource::Subscribe(const Topics& topics) {
  const bool has_all = options_.address.topic_pattern.empty() && topics.size() >= options_.address.topics.size();
  discover_ms_ =
      has_all ? INT64_MAX : clock_.NowMs() + std::clamp<int64_t>(options_.freshness.count(), 200, kDiscoveryMsMax);
  const std::vector names(std::from_range, topics | std::views::keys);
  if (names.empty() || names == subscribed_) return;
  subscribed_ = names;
  Offsets list;
  for (const std::string& name : names) list[{name, RD_KAFKA_PARTITION_UA}];
  consumer_.Require("subscribe", rd_kafka_subscribe(consumer_.get(), ListOf(list).get()));
}

bool KafkaSource::is_incremental() const {
  return options_.follows && std::string_view(rd_kafka_rebalance_protocol(consumer_.get())) == "COOPERATIVE";
}

Topics KafkaSource::Describe(const std::vector<std::string>& names) {
  Topics topics = cluster_.Describe(names);
  for (const Topic& topic : topics | std::views::values) consumer_.zones().Learn(topic.racks);
  return topics;
}

void KafkaSource::Assign(const Offsets& partitions) {
  const Topics topics =
      Describe({std::from_range, partitions | std::views::keys | std::views::transform(&Partition::topic)});
  Offsets offsets;
  for (const auto& [partition, start] : starts_ ? starts_->Of(partitions, topics) : std::map<Partition, Start>()) {
    Reading& reading =
        readings_[partition] = {.start = start, .topic_id = topics.at(partition.topic).id, .next = start.offset};
    if (!options_.follows) reading.end = start.end;
    if (reading.next < reading.end) offsets[partition] = start.offset;
    GiveBlock(partition, reading);  // So that even a partition without records gets its position stored.
  }
  has_fleeting_start_ = options_.starts.place == "latest";
  const PartitionList list = ListOf(offsets);
  consumer_.Require("take its partitions", is_incremental()
                                               ? TakeCode(rd_kafka_incremental_assign(consumer_.get(), list.get()))
                                               : rd_kafka_assign(consumer_.get(), list.get()));
}

void KafkaSource::Unassign(const Offsets& partitions) {
  if (!is_incremental()) {
    readings_.clear();
    rd_kafka_assign(consumer_.get(), nullptr);
    return;
  }
  rd_kafka_topic_partition_list_t* list = nullptr;
  rd_kafka_assignment(consumer_.get(), &list);
  Offsets held = list ? OffsetsIn(*PartitionList(list, rd_kafka_topic_partition_list_destroy)) : Offsets();
  std::erase_if(held, [&](const auto& entry) { return !partitions.contains(entry.first); });
  std::erase_if(readings_, [&](const auto& entry) { return partitions.contains(entry.first); });
  TakeCode(rd_kafka_incremental_unassign(consumer_.get(), ListOf(held).get()));
}

bool KafkaSource::ended() const {
  return !options_.follows && blocks_.empty() &&
         std::ranges::all_of(readings_ | std::views::values, [](const Reading& one) { return one.next >= one.end; });
}

double KafkaSource::share_read() const {
  double read = 0;
  double total = 0;
  for (const Reading& reading : readings_ | std::views::values) {
    read += static_cast<double>(reading.next - reading.start.offset);
    total += static_cast<double>(reading.end - reading.start.offset);
  }
  return total == 0 ? 0 : read / total;
}

std::shared_ptr<const Block> KafkaSource::Next(Millis patience) {
  if (blocks_.empty() && !awaits_commit() && !ended()) {
    if (options_.follows && clock_.NowMs() >= discover_ms_) Subscribe(cluster_.FindTopics());
    Fetch(patience);
    // librdkafka waits for brokers that are down without end, and says nothing.
    if (blocks_.empty() && clock_.NowMs() > heard_ms_ + kSilenceMsMax) Confirm();
  }
  if (blocks_.empty()) return nullptr;
  std::shared_ptr<const Block> block = std::move(blocks_.front());
  blocks_.pop_front();
  return block;
}

void KafkaSource::Fetch(Millis patience) {
  auto current = readings_.end();
  const rd_kafka_topic_t* current_topic = nullptr;
  if (held_bytes_ > 0) patience = std::min(patience, Millis(release_ms_ - clock_.NowMs()));
  for (const size_t enough = held_bytes_ + kUsualBlockBytes; held_bytes_ < enough && !rebalance_; patience = {}) {
    const std::vector<MessagePtr> messages = consumer_.Poll(patience);
    if (messages.empty()) break;
    for (const MessagePtr& message : messages) {
      if (current == readings_.end() || message->rkt != current_topic || message->partition != current->first.number) {
        current_topic = message->rkt;
        current = readings_.find({current_topic ? rd_kafka_topic_name(current_topic) : "", message->partition});
      }
      if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        HandleError(*message, current == readings_.end() ? Partition() : current->first);
      } else if (current != readings_.end() && message->offset >= current->second.next) {
        Take(*message, current->second);
      }
    }
  }
  if (WaitsForMore()) return;
  held_bytes_ = 0;
  for (auto& [partition, reading] : readings_) {
    if (reading.next == reading.given) continue;
    GiveBlock(partition, reading);
    if (reading.next == reading.end) rd_kafka_pause_partitions(consumer_.get(), ListOf({{partition, 0}}).get());
  }
}

bool KafkaSource::WaitsForMore() const {
  const size_t wanted = destinations_->BlockBytes();
  const auto has_more = [](const Reading& one) { return one.next < one.end; };
  return wanted > kUsualBlockBytes && held_bytes_ < wanted && clock_.NowMs() < release_ms_ && !rebalance_ &&
         std::ranges::any_of(readings_ | std::views::values, has_more);
}

// librdkafka mends most by itself. For the others, starting again finds out what has become of the partition.
void KafkaSource::HandleError(const rd_kafka_message_t& message, const Partition& partition) {
  const std::string action = partition.topic.empty() ? "read" : "read " + partition.ToString();
  const bool is_out_of_range =
      message.err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET || message.err == RD_KAFKA_RESP_ERR__LOG_TRUNCATION;
  if (is_out_of_range && starts_ && !options_.starts.skips_gaps) {
    const Starts& starts = *starts_;
    Confirm();
    starts.ReportGap(fmt::format("{} no longer has the records that are next to be read: {}", partition.ToString(),
                                 rd_kafka_message_errstr(&message)));
  }
  if (is_out_of_range) throw consumer_.Failure(action, message.err).As(ErrorKind::kOvertaken);
  if (message.err == RD_KAFKA_RESP_ERR__MAX_POLL_EXCEEDED) return;
  throw consumer_.Failure(action, message.err);
}

void KafkaSource::Take(const rd_kafka_message_t& message, Reading& reading) {
  // The end of a partition lies past the markers of its transactions, which are no records.
  const bool is_record = message.err == RD_KAFKA_RESP_ERR_NO_ERROR && message.offset < reading.end;
  reading.next = std::min(is_record ? message.offset + 1 : message.offset, reading.end);
  held_bytes_ += message.len + message.key_len + sizeof(Record);
  if (!is_record) return;
  // The next messages lie behind this one, in a fetch that is larger than the processor's caches.
  constexpr size_t kAhead = 4 * kKiB;
  constexpr size_t kCacheLine = 64;
  const auto start = reinterpret_cast<uintptr_t>(message.payload) + kAhead;
  for (size_t at = 0; at < std::min(message.len + kCacheLine, kAhead); at += kCacheLine)
    __builtin_prefetch(
        reinterpret_cast<const void*>(start + at));  // NOLINT(performance-no-int-to-ptr): it may be past the end.
  headers_.clear();
  if (rd_kafka_headers_t* list = nullptr;
      options_.reads_headers && rd_kafka_message_headers(&message, &list) == RD_KAFKA_RESP_ERR_NO_ERROR) {
    const char* name = nullptr;
    const void* value = nullptr;
    for (size_t i = 0, size = 0; rd_kafka_header_get_all(list, i, &name, &value, &size) == RD_KAFKA_RESP_ERR_NO_ERROR;
         ++i)
      headers_.push_back({name, ViewOf(value, size)});
  }
  if (!reading.fetched) reading.fetched = std::make_shared<PartitionBlock>();
  if (!destinations_->Wants(headers_))
    return reading.fetched->records.push_back({.offset = message.offset, .is_wanted = false});
  reading.fetched->Add({ViewOf(message.payload, message.len), message.offset, ViewOf(message.key, message.key_len),
                        headers_, rd_kafka_message_timestamp(&message, nullptr)});
}

void KafkaSource::GiveBlock(const Partition& partition, Reading& reading) {
  const auto block = reading.fetched ? std::exchange(reading.fetched, nullptr) : std::make_shared<PartitionBlock>();
  block->stream = reading.start.stream;
  block->topic = partition.topic;
  block->partition = partition.number;
  block->has_sibling_partitions = reading.start.has_siblings;
  block->start = reading.start;
  block->end = reading.given = reading.next;
  blocks_.push_back(block);
  heard_ms_ = clock_.NowMs();
}

// librdkafka reads on in a topic that has been created again, at the offsets of the old one.
void KafkaSource::Confirm() {
  const Topics topics =
      Describe({std::from_range, readings_ | std::views::keys | std::views::transform(&Partition::topic)});
  heard_ms_ = clock_.NowMs();
  for (const auto& [partition, reading] : readings_) {
    const auto topic = topics.find(partition.topic);
    if (topic == topics.end()) continue;
    const bool is_same = topic->second.id == reading.topic_id;
    // A TRUNCATE that was read as from a lone partition has no order any more.
    const bool has_grown = options_.follows && !reading.start.has_siblings && topic->second.partitions > 1;
    if (is_same && !has_grown) continue;
    throw Error(fmt::format("topic {} has {} while it was read", partition.topic,
                            is_same ? "been given more partitions" : "been deleted and created again"),
                "Run the command again.", ErrorKind::kOvertaken);
  }
}

void KafkaSource::Acknowledge(const table::Positions& least, bool is_drained) {
  Offsets offsets;
  for (auto& [partition, reading] : readings_) {
    const auto position = least.find(reading.start.stream);
    if (position == least.end() || position->second.at("offset") == reading.acknowledged) continue;
    offsets[partition] = reading.acknowledged = position->second["offset"];
  }
  // Unless they are the only record of a start, no row depends on them, and they may fail.
  const char* mark = starts_ ? starts_->MarkOfSoleOffsets() : nullptr;
  const rd_kafka_resp_err_t code =
      offsets.empty() ? RD_KAFKA_RESP_ERR_NO_ERROR
                      : rd_kafka_commit(consumer_.get(), ListOf(offsets, mark).get(), /*async=*/mark ? 0 : 1);
  if (is_drained && std::exchange(has_fleeting_start_, false) && mark) consumer_.Require("store where it starts", code);
  if (!rebalance_ || !is_drained) return;
  if (rebalance_->kind == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS) {
    if (!rebalance_->partitions.empty()) destinations_->Refresh();
    Assign(rebalance_->partitions);
  } else {
    Unassign(rebalance_->partitions);
  }
  rebalance_.reset();
}

}  // namespace meltrun::ingest
