#include "ingest/kafka/kafka_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/text.h"

namespace meltrun::ingest {
namespace {

constexpr int64_t kSilenceMsMax = 30'000;
constexpr int64_t kDiscoveryMsMax = 30'000;

// A backlog of up to this many records is merged whatever its times are, since that costs little.
constexpr int64_t kSmallBacklog = 100'000;

// A fetch may be ten times its size once it is unpacked.
int64_t FetchBytes(int64_t memory_bytes) { return std::clamp(memory_bytes / 64, kMiB, 12 * kMiB); }

Millis FetchWait(Millis freshness) { return std::clamp(freshness / 4, Millis(10), Millis(5'000)); }

}  // namespace

Properties ConsumerSettings(const KafkaSource::Options& options, int64_t memory_bytes) {
  const int64_t fetch_bytes = FetchBytes(memory_bytes);
  const int64_t wait_ms = options.follows ? FetchWait(options.freshness).count() : 10;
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
      fetch_bytes_(FetchBytes(environment.memory_bytes)),
      cluster_(options_.address),
      consumer_(ConsumerSettings(options_, environment.memory_bytes),
                [this](rd_kafka_resp_err_t kind, const Offsets& partitions) {
                  if (is_closing_) return Unassign(partitions);
                  rebalance_ = {kind, partitions};
                }) {}

KafkaSource::~KafkaSource() {
  is_closing_ = true;
  merges_.clear();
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
  starts_.emplace(options_.starts, options_.address, cluster_, clock_, destinations, topics);
  shared_.emplace(*starts_, options_.starts.tables, destinations, clock_, blocks_, options_.reads_headers);
  rd_kafka_poll_set_consumer(consumer_.get());
  if (options_.follows) return Subscribe(topics);
  // Unless it is connected when it gets its partitions, librdkafka waits a second before it looks for their leaders.
  consumer_.Require("connect", consumer_.Connect(Millis(10'000)));
  owned_.insert_range(EachPartition(topics, 0) | std::views::keys);
  Arrange();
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
  if (!options_.follows) return true;
  // Null in a rebalance that is delivered while the consumer closes, once its group has ended. No answer counts then.
  const char* protocol = rd_kafka_rebalance_protocol(consumer_.get());
  return protocol == nullptr || std::string_view(protocol) == "COOPERATIVE";
}

Topics KafkaSource::Describe(const std::vector<std::string>& names) {
  Topics topics = cluster_.Describe(names);
  for (const Topic& topic : topics | std::views::values) consumer_.zones().Learn(topic.racks);
  return topics;
}

// Begins to read what this process should and does not yet. All that it has read must have been committed.
void KafkaSource::Arrange() {
  std::vector<std::string> names;
  for (const Partition& partition : owned_) {
    if (partition.number == 0 || !readings_.contains(partition)) names.push_back(partition.topic);
  }
  Topics topics = Describe(names);
  Offsets unread;
  for (const Partition& partition : owned_) {
    if (!readings_.contains(partition)) unread[partition];
  }
  for (const Partition& partition : EachPartition(topics, 0) | std::views::keys) {
    if (owned_.contains({partition.topic, 0}) && !readings_.contains(partition) &&
        options_.starts.tables.keyed(partition.topic) != Keyed::kNo)
      unread[partition];
  }
  std::map<std::string, std::map<Partition, Start>> by_topic;
  if (starts_ && !unread.empty()) {
    for (auto& [partition, start] : starts_->Of(unread, topics))
      by_topic[partition.topic][partition] = std::move(start);
  }
  Offsets fetched;
  for (auto& [name, starts] : by_topic) Begin(name, topics.at(name), std::move(starts), fetched);
  for (Reading& reading : readings_ | std::views::values) reading.Flush();
  has_fleeting_start_ = options_.starts.place == "latest";
  heard_ms_ = clock_.NowMs();
  StartFetching(fetched);
}

// Each of a topic's `starts` is merged, added to `fetched`, or left to another member.
void KafkaSource::Begin(const std::string& name, const Topic& topic, std::map<Partition, Start> starts,
                        Offsets& fetched) {
  if (!shared_) return;
  const bool needs_order = topic.partitions > 1 && options_.starts.tables.keyed(name) != Keyed::kNo;
  int64_t backlog = 0;
  int partitions_behind = 0;
  int owned = 0;
  for (const auto& [partition, start] : starts) {
    backlog += start.end - start.progress.offset;
    partitions_behind += start.end > start.progress.offset ? 1 : 0;
    owned += owned_.contains(partition) ? 1 : 0;
  }
  const bool is_small = owned == topic.partitions && partitions_behind > 1 && backlog <= kSmallBacklog;
  std::map<Partition, Start> merged;
  for (auto& [partition, start] : starts) {
    const bool is_merged = needs_order && (is_small || !start.is_independent);
    if (is_merged && !owned_.contains({name, 0})) {
      recheck_ms_ = clock_.NowMs() + options_.freshness.count();
      continue;
    }
    if (!is_merged && !owned_.contains(partition)) continue;
    start.progress.is_merging = is_merged && !start.is_independent;
    const Reading& reading =
        readings_.try_emplace(partition, *shared_, partition, start, options_.follows ? INT64_MAX : start.end)
            .first->second;
    if (is_merged) {
      merged[partition] = start;
    } else if (reading.has_more()) {
      fetched[partition] = reading.next();
    }
  }
  if (!merged.empty()) BeginMerge(name, topic, merged, is_small);
}

void KafkaSource::BeginMerge(const std::string& name, const Topic& topic, const std::map<Partition, Start>& starts,
                             bool is_small) {
  const Topics own = {{name, topic}};
  std::map<int, int64_t> first_ms;
  if (!std::ranges::all_of(starts | std::views::values, &Start::is_independent)) {
    for (const auto& [partition, first] : cluster_.List(own, /*time_ms=*/0)) {
      if (first.offset >= 0) first_ms[partition.number] = first.time_ms;
    }
  }
  if (!side_reader_) {
    // The partitions share what one fetch may take.
    const int64_t share =
        std::clamp<int64_t>(fetch_bytes_ / std::max<int64_t>(std::ssize(owned_), topic.partitions), 16 * kKiB, kMiB);
    side_reader_.emplace(options_.address, Properties{{"fetch.wait.max.ms", options_.follows ? "100" : "10"},
                                                      {"fetch.max.bytes", std::to_string(fetch_bytes_)},
                                                      {"max.partition.fetch.bytes", std::to_string(share)},
                                                      {"queued.max.messages.kbytes", std::to_string(share / kKiB)}});
  }
  std::map<Partition, Reading*> readings;
  for (const Partition& partition : starts | std::views::keys) readings[partition] = &readings_.at(partition);
  merges_.emplace_back(*side_reader_, clock_,
                       Merge::Options{.horizon_ms = Merge::HorizonOf(first_ms, topic.partitions, clock_.NowMs()),
                                      .finishes_round = is_small,
                                      .orders_keyless = options_.starts.tables.keyed(name) == Keyed::kYes,
                                      .round_interval = options_.follows ? FetchWait(options_.freshness) : Millis(0),
                                      .ends = [this, own] { return cluster_.Ends(own); },
                                      .on_error = std::bind_front(&KafkaSource::HandleError, this)},
                       readings);
}

// Its partitions are taken up again from their stored positions.
void KafkaSource::AbandonMerge(const Merge& merge) {
  const std::vector<Partition> partitions = merge.partitions();
  merges_.remove_if([&](const Merge& one) { return &one == &merge; });
  for (const Partition& partition : partitions) readings_.erase(partition);
}

void KafkaSource::StartFetching(const Offsets& partitions) {
  if (partitions.empty() && !rebalance_) return;  // A rebalance always needs an answer.
  fetched_.insert_range(partitions | std::views::keys);
  Offsets offsets = partitions;
  if (!is_incremental()) {
    for (const Partition& partition : fetched_) offsets[partition] = readings_.at(partition).next();
  }
  // With the epoch, librdkafka notices a log that is cut back before the first record comes.
  const PartitionList list = ListOf(offsets);
  for (rd_kafka_topic_partition_t& one : std::span(list->elems, list->cnt)) {
    const Progress& progress = readings_.at({one.topic, one.partition}).progress();
    if (progress.epoch_end == progress.offset) rd_kafka_topic_partition_set_leader_epoch(&one, progress.epoch);
  }
  consumer_.Require("take its partitions", is_incremental()
                                               ? TakeCode(rd_kafka_incremental_assign(consumer_.get(), list.get()))
                                               : rd_kafka_assign(consumer_.get(), list.get()));
}

void KafkaSource::Unassign(const Offsets& partitions) {
  const bool is_partial = is_incremental();
  const auto is_revoked = [&](const Partition& partition) { return !is_partial || partitions.contains(partition); };
  Offsets held;
  for (const Partition& partition : fetched_ | std::views::filter(is_revoked)) held[partition];
  std::erase_if(fetched_, is_revoked);
  std::erase_if(owned_, is_revoked);
  std::erase_if(readings_, [&](const auto& entry) { return is_revoked(entry.first); });
  if (is_partial) {
    TakeCode(rd_kafka_incremental_unassign(consumer_.get(), ListOf(held).get()));
  } else {
    rd_kafka_assign(consumer_.get(), nullptr);
  }
}

bool KafkaSource::ended() const {
  return !options_.follows && blocks_.empty() && merges_.empty() && !failure_ &&
         std::ranges::none_of(readings_ | std::views::values, &Reading::has_more);
}

double KafkaSource::share_read() const {
  double read = 0;
  double total = 0;
  for (const Reading& reading : readings_ | std::views::values) {
    read += static_cast<double>(reading.next() - reading.start().progress.offset);
    total += static_cast<double>(reading.end() - reading.start().progress.offset);
  }
  return total == 0 ? 0 : read / total;
}

std::shared_ptr<const Block> KafkaSource::Next(Millis patience) {
  if (blocks_.empty() && !failure_ && !awaits_commit() && !ended()) {
    try {
      if (options_.follows && clock_.NowMs() >= discover_ms_) Subscribe(cluster_.FindTopics());
      is_rechecking_ = clock_.NowMs() >= recheck_ms_;
      Fetch(StepMerges(patience));
      if (!blocks_.empty()) heard_ms_ = clock_.NowMs();
      // librdkafka waits for brokers that are down without end, and says nothing.
      if (clock_.NowMs() > heard_ms_ + kSilenceMsMax) Confirm();
    } catch (const Error&) {
      failure_ = std::current_exception();
      for (Reading& reading : readings_ | std::views::values) reading.Flush();
    }
  }
  if (blocks_.empty() && failure_) std::rethrow_exception(failure_);
  if (blocks_.empty()) return nullptr;
  std::shared_ptr<const Block> block = std::move(blocks_.front());
  blocks_.pop_front();
  return block;
}

// Returns how much of `patience` may be spent on waiting for other partitions.
Millis KafkaSource::StepMerges(Millis patience) {
  // Each gets its turn at the front, and one step's blocks are enough to hold.
  for (size_t turns = merges_.size(); turns > 0 && blocks_.empty(); --turns) {
    merges_.splice(merges_.end(), merges_, merges_.begin());
    patience = std::min(patience, merges_.back().Step());
    if (!merges_.back().is_done()) continue;
    const std::vector<Partition> partitions = merges_.back().partitions();
    if (!std::ranges::all_of(partitions, [&](const Partition& one) { return owned_.contains(one); })) {
      recheck_ms_ = std::min(recheck_ms_, clock_.NowMs() + options_.freshness.count());
      continue;
    }
    merges_.pop_back();
    Offsets offsets;
    for (const Partition& partition : partitions) {
      if (const Reading& reading = readings_.at(partition); reading.has_more()) offsets[partition] = reading.next();
    }
    StartFetching(offsets);
  }
  if (merges_.empty()) side_reader_.reset();
  return blocks_.empty() ? patience : Millis(0);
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
        const Partition partition{current_topic ? rd_kafka_topic_name(current_topic) : "", message->partition};
        current = fetched_.contains(partition) ? readings_.find(partition) : readings_.end();
      }
      if (IsFailure(*message)) {
        HandleError(*message, current == readings_.end() ? Partition() : current->first);
      } else if (current != readings_.end()) {
        held_bytes_ += message->len + message->key_len + sizeof(Record);
        Reading& reading = current->second;
        const bool had_more = reading.has_more();
        reading.Take(*message);
        if (had_more && !reading.has_more())
          rd_kafka_pause_partitions(consumer_.get(), ListOf({{current->first, 0}}).get());
      }
    }
  }
  if (WaitsForMore()) return;
  held_bytes_ = 0;
  for (Reading& reading : readings_ | std::views::values) reading.Flush();
}

bool KafkaSource::WaitsForMore() const {
  const size_t wanted = destinations_->BlockBytes();
  return wanted > kUsualBlockBytes && held_bytes_ < wanted && clock_.NowMs() < release_ms_ && !rebalance_ &&
         !is_rechecking_ && std::ranges::any_of(readings_ | std::views::values, &Reading::has_more);
}

// librdkafka recovers from most errors by itself. For the others, starting again finds out what has become of the
// partition.
void KafkaSource::HandleError(const rd_kafka_message_t& message, const Partition& partition) {
  const std::string action = partition.topic.empty() ? "read" : "read " + partition.ToString();
  if (IsOutOfRange(message) && starts_ && !options_.starts.skips_gaps) {
    const Starts& starts = *starts_;
    Confirm();
    starts.ReportGap(fmt::format("{}: the log no longer has the records that are next to be read: {}",
                                 partition.ToString(), rd_kafka_message_errstr(&message)));
  }
  if (IsOutOfRange(message)) throw consumer_.Failure(action, message.err).As(ErrorKind::kOvertaken);
  if (message.err == RD_KAFKA_RESP_ERR__MAX_POLL_EXCEEDED) return;
  throw consumer_.Failure(action, message.err);
}

// librdkafka reads on in a topic that has been created again, at the offsets of the old one. And once a topic has more
// partitions, what was read since the last commit may be out of order.
void KafkaSource::Confirm() {
  const Topics topics =
      Describe({std::from_range, readings_ | std::views::keys | std::views::transform(&Partition::topic)});
  heard_ms_ = clock_.NowMs();
  for (const auto& [partition, reading] : readings_) {
    const auto topic = topics.find(partition.topic);
    if (topic == topics.end()) continue;
    const std::string& id = reading.start().topic_id;
    // Brokers that have no ids give the name, and an upgrade brings ids.
    const bool is_same = topic->second.id == id || id == partition.topic;
    const bool has_grown = options_.follows && topic->second.partitions > reading.progress().partitions;
    if (is_same && !has_grown) continue;
    throw Error(fmt::format("topic {} has {} while it was read", partition.topic,
                            is_same ? "been given more partitions" : "been deleted and created again"),
                "Run the command again.", ErrorKind::kOvertaken);
  }
}

void KafkaSource::Acknowledge(const table::Positions& least, bool is_drained) {
  Offsets offsets;
  for (auto& [partition, reading] : readings_) {
    const auto position = least.find(reading.start().stream);
    if (position == least.end() || position->second.at("offset") == reading.acknowledged) continue;
    offsets[partition] = reading.acknowledged = position->second["offset"];
  }
  // Unless they are the only record of a start, no row depends on them, and they may fail.
  const char* mark = starts_ ? starts_->MarkOfSoleOffsets() : nullptr;
  const rd_kafka_resp_err_t code =
      offsets.empty() ? RD_KAFKA_RESP_ERR_NO_ERROR
                      : rd_kafka_commit(consumer_.get(), ListOf(offsets, mark).get(), /*async=*/mark ? 0 : 1);
  if (is_drained && std::exchange(has_fleeting_start_, false) && mark) consumer_.Require("store where it starts", code);
  if (is_drained && (rebalance_ || is_rechecking_)) Rearrange();
}

// After a commit of all that was read: follows a rebalance, and hands back or takes up partitions that were merged.
void KafkaSource::Rearrange() {
  // Until there is a table, nothing can tell other members that a merge is done.
  const table::Positions known = destinations_->Known();
  for (auto merge = merges_.begin(); merge != merges_.end();) {
    const Merge& one = *merge++;
    if (rebalance_ || (one.is_done() && known.contains(readings_.at(one.partitions()[0]).start().stream)))
      AbandonMerge(one);
  }
  is_rechecking_ = false;
  recheck_ms_ = INT64_MAX;
  if (rebalance_ && rebalance_->kind != RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS) {
    // An assignment follows, which arranges the rest.
    Unassign(rebalance_->partitions);
    recheck_ms_ = owned_.empty() ? INT64_MAX : clock_.NowMs() + std::max<int64_t>(options_.freshness.count(), 10'000);
  } else {
    if (rebalance_) owned_.insert_range(rebalance_->partitions | std::views::keys);
    if (!owned_.empty()) destinations_->Refresh();
    Arrange();
  }
  rebalance_.reset();
}

}  // namespace meltrun::ingest
