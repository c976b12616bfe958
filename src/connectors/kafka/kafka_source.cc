#include "connectors/kafka/kafka_source.h"

#include "base/text.h"

namespace meltrun::ingest {
namespace {

constexpr int64_t kSilenceMsMax = 30'000;

// A backlog of up to this many records is merged whatever its times are, since that costs little.
constexpr int64_t kSmallBacklog = 100'000;

// A fetch may grow tenfold when it is decompressed.
int64_t FetchBytes(int64_t memory_bytes) { return std::clamp(memory_bytes / 64, kMiB, 12 * kMiB); }

}  // namespace

Properties ConsumerSettings(const KafkaSource::Options& options, int64_t memory_bytes) {
  const int64_t fetch_bytes = FetchBytes(memory_bytes);
  const int64_t wait_ms = options.follows ? options.fetch_wait.count() : 10;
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
      // Fetching pauses while this much is queued.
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
  mergers_.clear();
  readers_.clear();
  if (rebalance_ && rebalance_->kind == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS && is_incremental()) {
    TakeCode(rd_kafka_incremental_assign(consumer_.get(), ListOf({}).get()));
  } else if (rebalance_) {
    Unassign(rebalance_->partitions);
  }
  rd_kafka_consumer_close(consumer_.get());
}

void KafkaSource::Open(RecordSink& sink) {
  sink_ = &sink;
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
  starts_.emplace(options_.starts, options_.address, cluster_, clock_, sink, topics);
  shared_.emplace(*starts_, options_.starts.tables, sink, clock_, blocks_, options_.reads_headers);
  rd_kafka_poll_set_consumer(consumer_.get());
  if (options_.follows) return Subscribe(topics);
  // Unless it is connected when it gets its partitions, librdkafka waits a second before it looks for their leaders.
  consumer_.Require("connect", consumer_.Connect(Millis(10'000)));
  owned_.insert_range(EachPartition(topics, 0) | std::views::keys);
  StartReaders();
}

void KafkaSource::Subscribe(const Topics& topics) {
  const bool has_all = options_.address.topic_pattern.empty() && topics.size() >= options_.address.topics.size();
  discover_ms_ = has_all ? INT64_MAX : clock_.NowMs() + std::max<int64_t>(options_.review_interval.count(), 200);
  partition_counts_.clear();
  for (const auto& [name, topic] : topics) partition_counts_[name] = topic.partitions;
  const std::vector names(std::from_range, topics | std::views::keys);
  if (names.empty() || names == subscribed_) return;
  subscribed_ = names;
  Offsets list;
  for (const std::string& name : names) list[{name, RD_KAFKA_PARTITION_UA}];
  consumer_.Require("subscribe", rd_kafka_subscribe(consumer_.get(), ListOf(list).get()));
}

bool KafkaSource::is_incremental() const {
  if (!options_.follows) return true;
  // The protocol is null in a rebalance that is delivered while the consumer closes. Either answer will do then.
  const char* protocol = rd_kafka_rebalance_protocol(consumer_.get());
  return protocol == nullptr || std::string_view(protocol) == "COOPERATIVE";
}

Topics KafkaSource::Describe(const std::vector<std::string>& names) {
  Topics topics = cluster_.Describe(names);
  for (const auto& [name, topic] : topics) {
    consumer_.zones().Learn(topic.racks);
    partition_counts_[name] = topic.partitions;
  }
  return topics;
}

// Creates a reader for each partition that this process should read and has none for. Everything that has been read
// must have been committed.
void KafkaSource::StartReaders() {
  std::vector<std::string> names;
  for (const TopicPartition& partition : owned_) {
    if (partition.number == 0 || !readers_.contains(partition)) names.push_back(partition.topic);
  }
  Topics topics = Describe(names);
  Offsets unread;
  for (const TopicPartition& partition : owned_) {
    if (!readers_.contains(partition)) unread[partition];
  }
  for (const TopicPartition& partition : EachPartition(topics, 0) | std::views::keys) {
    if (owned_.contains({partition.topic, 0}) && !readers_.contains(partition) &&
        options_.starts.tables.keyed(partition.topic) != Keyed::kNo)
      unread[partition];
  }
  std::map<std::string, StartMap> by_topic;
  if (starts_ && !unread.empty()) {
    for (auto& [partition, start] : starts_->Of(unread, topics))
      by_topic[partition.topic][partition] = std::move(start);
  }
  for (const TopicPartition& partition : owned_) {
    const bool has_start = by_topic.contains(partition.topic) && by_topic[partition.topic].contains(partition);
    if (unread.contains(partition) && !has_start) unwanted_.insert(partition);
  }
  Offsets fetched;
  for (auto& [name, starts] : by_topic) StartTopic(name, topics.at(name), std::move(starts), fetched);
  for (PartitionReader& reader : readers_ | std::views::values) reader.Flush();
  has_unsaved_start_ = options_.starts.place == "latest";
  last_contact_ms_ = clock_.NowMs();
  StartFetching(fetched);
}

// Merges each partition in `starts`, adds it to `fetched`, or leaves it to another member.
void KafkaSource::StartTopic(const std::string& name, const Topic& topic, StartMap starts, Offsets& fetched) {
  if (!shared_) return;
  const bool needs_order = topic.partitions > 1 && options_.starts.tables.keyed(name) != Keyed::kNo;
  int64_t backlog = 0;
  int partitions_behind = 0;
  int owned = 0;
  for (const auto& [partition, start] : starts) {
    backlog += start.end - start.position.offset;
    partitions_behind += start.end > start.position.offset ? 1 : 0;
    owned += owned_.contains(partition) ? 1 : 0;
  }
  const bool is_small = owned == topic.partitions && partitions_behind > 1 && backlog <= kSmallBacklog;
  StartMap merged;
  for (auto& [partition, start] : starts) {
    const bool is_merged = needs_order && (is_small || !start.is_independent);
    if (is_merged && !owned_.contains({name, 0})) {
      recheck_ms_ = clock_.NowMs() + options_.review_interval.count();
      continue;
    }
    if (!is_merged && !owned_.contains(partition)) continue;
    start.position.is_merging = is_merged && !start.is_independent;
    const PartitionReader& reader =
        readers_.try_emplace(partition, *shared_, partition, start, options_.follows ? INT64_MAX : start.end)
            .first->second;
    if (is_merged) {
      merged[partition] = start;
    } else if (reader.has_more()) {
      fetched[partition] = reader.next();
    }
  }
  if (!merged.empty()) StartMerge(name, topic, merged, is_small);
}

void KafkaSource::StartMerge(const std::string& name, const Topic& topic, const StartMap& starts, bool is_small) {
  const Topics own = {{name, topic}};
  std::map<int, int64_t> first_ms;
  if (!std::ranges::all_of(starts | std::views::values, &PartitionStart::is_independent)) {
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
  std::map<TopicPartition, PartitionReader*> readers;
  for (const TopicPartition& partition : starts | std::views::keys) readers[partition] = &readers_.at(partition);
  mergers_.emplace_back(
      *side_reader_, clock_,
      PartitionMerger::Options{.horizon_ms = PartitionMerger::HorizonOf(first_ms, topic.partitions, clock_.NowMs()),
                               .finishes_round = is_small,
                               .orders_keyless = options_.starts.tables.keyed(name) == Keyed::kYes,
                               .round_interval = options_.follows ? options_.fetch_wait : Millis(0),
                               .ends = [this, own] { return cluster_.Ends(own); },
                               .on_error = std::bind_front(&KafkaSource::HandleError, this)},
      readers);
}

// The merger's partitions will be resumed from their stored positions.
void KafkaSource::AbandonMerge(const PartitionMerger& merger) {
  const std::vector<TopicPartition> partitions = merger.partitions();
  mergers_.remove_if([&](const PartitionMerger& one) { return &one == &merger; });
  for (const TopicPartition& partition : partitions) readers_.erase(partition);
}

void KafkaSource::StartFetching(const Offsets& partitions) {
  if (partitions.empty() && !rebalance_) return;  // A rebalance always needs an answer.
  fetched_.insert_range(partitions | std::views::keys);
  Offsets offsets = partitions;
  if (!is_incremental()) {
    for (const TopicPartition& partition : fetched_) offsets[partition] = readers_.at(partition).next();
  }
  // Given the epoch, librdkafka notices a log that is truncated before the first record arrives.
  const PartitionList list = ListOf(offsets);
  for (rd_kafka_topic_partition_t& one : std::span(list->elems, list->cnt)) {
    const PartitionPosition& position = readers_.at({one.topic, one.partition}).position();
    if (position.epoch_end == position.offset) rd_kafka_topic_partition_set_leader_epoch(&one, position.epoch);
  }
  consumer_.Require("take its partitions", is_incremental()
                                               ? TakeCode(rd_kafka_incremental_assign(consumer_.get(), list.get()))
                                               : rd_kafka_assign(consumer_.get(), list.get()));
}

void KafkaSource::Unassign(const Offsets& partitions) {
  const bool is_partial = is_incremental();
  const auto is_revoked = [&](const TopicPartition& partition) {
    return !is_partial || partitions.contains(partition);
  };
  Offsets held;
  for (const TopicPartition& partition : fetched_ | std::views::filter(is_revoked)) held[partition];
  std::erase_if(fetched_, is_revoked);
  std::erase_if(owned_, is_revoked);
  std::erase_if(unwanted_, is_revoked);
  std::erase_if(readers_, [&](const auto& entry) { return is_revoked(entry.first); });
  if (is_partial) {
    TakeCode(rd_kafka_incremental_unassign(consumer_.get(), ListOf(held).get()));
  } else {
    rd_kafka_assign(consumer_.get(), nullptr);
  }
}

bool KafkaSource::ended() const {
  return !options_.follows && blocks_.empty() && mergers_.empty() && !failure_ &&
         std::ranges::none_of(readers_ | std::views::values, &PartitionReader::has_more);
}

double KafkaSource::share_read() const {
  double read = 0;
  double total = 0;
  for (const PartitionReader& reader : readers_ | std::views::values) {
    read += static_cast<double>(reader.next() - reader.start().position.offset);
    total += static_cast<double>(reader.end() - reader.start().position.offset);
  }
  return total == 0 ? 0 : read / total;
}

// A topic whose settings the brokers do not show counts as keeping its records for long.
void KafkaSource::Review() {
  if (!options_.follows) return;
  is_at_risk_ = std::ranges::any_of(
      readers_, [&](const auto& entry) { return entry.second.IsNear(cluster_.RetentionOf(entry.first.topic)); });
}

std::function<bool()> KafkaSource::MarkEnd() {
  const Topics topics = cluster_.FindTopics();
  Subscribe(topics);
  return [this, ends = cluster_.Ends(topics)] {
    return blocks_.empty() && std::ranges::all_of(readers_, [&](const auto& entry) {
             const auto end = ends.find(entry.first);
             return end == ends.end() || entry.second.flushed() >= end->second;
           });
  };
}

double KafkaSource::share_of_source() const {
  const int total = std::ranges::fold_left(partition_counts_ | std::views::values, 0, std::plus());
  return total == 0 ? 1 : static_cast<double>(readers_.size() + unwanted_.size()) / total;
}

std::shared_ptr<const Block> KafkaSource::Next(Millis patience) {
  if (blocks_.empty() && !failure_ && !awaits_commit() && !ended()) {
    try {
      if (options_.follows && clock_.NowMs() >= discover_ms_) Subscribe(cluster_.FindTopics());
      is_rechecking_ = clock_.NowMs() >= recheck_ms_;
      Fetch(StepMerges(patience));
      if (!blocks_.empty()) last_contact_ms_ = clock_.NowMs();
      // librdkafka waits silently and forever for brokers that are down.
      if (clock_.NowMs() > last_contact_ms_ + kSilenceMsMax) Confirm();
    } catch (const Error&) {
      failure_ = std::current_exception();
      for (PartitionReader& reader : readers_ | std::views::values) reader.Flush();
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
  // Mergers take turns to go first. Stopping at the first that makes blocks bounds the memory.
  for (size_t turns = mergers_.size(); turns > 0 && blocks_.empty(); --turns) {
    mergers_.splice(mergers_.end(), mergers_, mergers_.begin());
    patience = std::min(patience, mergers_.back().Step());
    if (!mergers_.back().is_done()) continue;
    const std::vector<TopicPartition> partitions = mergers_.back().partitions();
    if (!std::ranges::all_of(partitions, [&](const TopicPartition& one) { return owned_.contains(one); })) {
      recheck_ms_ = std::min(recheck_ms_, clock_.NowMs() + options_.review_interval.count());
      continue;
    }
    mergers_.pop_back();
    Offsets offsets;
    for (const TopicPartition& partition : partitions) {
      if (const PartitionReader& reader = readers_.at(partition); reader.has_more()) offsets[partition] = reader.next();
    }
    StartFetching(offsets);
  }
  if (mergers_.empty()) side_reader_.reset();
  return blocks_.empty() ? patience : Millis(0);
}

void KafkaSource::Fetch(Millis patience) {
  auto current = readers_.end();
  const rd_kafka_topic_t* current_topic = nullptr;
  if (held_bytes_ > 0) patience = std::min(patience, Millis(release_ms_ - clock_.NowMs()));
  for (const size_t enough = held_bytes_ + kUsualBlockBytes; held_bytes_ < enough && !rebalance_; patience = {}) {
    const std::vector<MessagePtr> messages = consumer_.Poll(patience);
    if (messages.empty()) break;
    for (const MessagePtr& message : messages) {
      if (current == readers_.end() || message->rkt != current_topic || message->partition != current->first.number) {
        current_topic = message->rkt;
        const TopicPartition partition{current_topic ? rd_kafka_topic_name(current_topic) : "", message->partition};
        current = fetched_.contains(partition) ? readers_.find(partition) : readers_.end();
      }
      if (IsFailure(*message)) {
        HandleError(*message, current == readers_.end() ? TopicPartition() : current->first);
      } else if (current != readers_.end()) {
        held_bytes_ += message->len + message->key_len + sizeof(Record);
        PartitionReader& reader = current->second;
        const bool had_more = reader.has_more();
        reader.Take(*message);
        if (had_more && !reader.has_more())
          rd_kafka_pause_partitions(consumer_.get(), ListOf({{current->first, 0}}).get());
      }
    }
  }
  if (WaitsForMore()) return;
  held_bytes_ = 0;
  for (PartitionReader& reader : readers_ | std::views::values) reader.Flush();
}

bool KafkaSource::WaitsForMore() const {
  const size_t wanted = sink_->BlockBytes();
  return wanted > kUsualBlockBytes && held_bytes_ < wanted && clock_.NowMs() < release_ms_ && !rebalance_ &&
         !is_rechecking_ && std::ranges::any_of(readers_ | std::views::values, &PartitionReader::has_more);
}

// librdkafka recovers from most errors by itself. For the others, a restart finds out what has become of the partition.
void KafkaSource::HandleError(const rd_kafka_message_t& message, const TopicPartition& partition) {
  const std::string action = partition.topic.empty() ? "read" : "read " + partition.ToString();
  if (IsOutOfRange(message) && starts_ && !options_.starts.skips_gaps) {
    const StartPlanner& starts = *starts_;
    Confirm();
    starts.ReportGap(fmt::format("{}: the log no longer has the records that are next to be read: {}",
                                 partition.ToString(), rd_kafka_message_errstr(&message)));
  }
  if (IsOutOfRange(message)) throw consumer_.Failure(action, message.err).As(ErrorKind::kOvertaken);
  if (message.err == RD_KAFKA_RESP_ERR__MAX_POLL_EXCEEDED) return;
  throw consumer_.Failure(action, message.err);
}

// Checks that no topic has been recreated, since librdkafka would continue it at the old topic's offsets. Also checks
// that none has gained partitions, since the records read after the last commit may then be out of order.
void KafkaSource::Confirm() {
  const Topics topics =
      Describe({std::from_range, readers_ | std::views::keys | std::views::transform(&TopicPartition::topic)});
  last_contact_ms_ = clock_.NowMs();
  for (const auto& [partition, reader] : readers_) {
    const auto topic = topics.find(partition.topic);
    if (topic == topics.end()) continue;
    const std::string& id = reader.start().topic_id;
    // Brokers that have no ids give the name, and an upgrade brings ids.
    const bool is_same = topic->second.id == id || id == partition.topic;
    const bool has_grown = options_.follows && topic->second.partitions > reader.position().partitions;
    if (is_same && !has_grown) continue;
    throw Error(fmt::format("topic {} has {} while it was read", partition.topic,
                            is_same ? "been given more partitions" : "been deleted and created again"),
                "Run the command again.", ErrorKind::kOvertaken);
  }
}

void KafkaSource::Acknowledge(const table::Positions& least, bool is_drained) {
  Offsets offsets;
  for (auto& [partition, reader] : readers_) {
    const auto position = least.find(reader.start().stream);
    if (position == least.end() || position->second.at("offset") == reader.committed()) continue;
    reader.NoteCommitted(offsets[partition] = position->second["offset"]);
  }
  is_at_risk_ = false;
  // Committing the group's offsets may fail harmlessly, unless they are the only record of where the pipeline starts.
  const char* mark = starts_ ? starts_->GroupOffsetMark() : nullptr;
  const rd_kafka_resp_err_t code =
      offsets.empty() ? RD_KAFKA_RESP_ERR_NO_ERROR
                      : rd_kafka_commit(consumer_.get(), ListOf(offsets, mark).get(), /*async=*/mark ? 0 : 1);
  if (is_drained && std::exchange(has_unsaved_start_, false) && mark) consumer_.Require("store where it starts", code);
  if (is_drained && (rebalance_ || is_rechecking_)) ReassignPartitions();
}

// Carries out a pending rebalance, and hands back or takes over partitions whose merging is done. Everything that has
// been read must have been committed.
void KafkaSource::ReassignPartitions() {
  // Until there is a table, nothing can tell other members that a merge is done.
  const table::Positions known = sink_->Known();
  for (auto merger = mergers_.begin(); merger != mergers_.end();) {
    const PartitionMerger& one = *merger++;
    if (rebalance_ || (one.is_done() && known.contains(readers_.at(one.partitions()[0]).start().stream)))
      AbandonMerge(one);
  }
  is_rechecking_ = false;
  recheck_ms_ = INT64_MAX;
  if (rebalance_ && rebalance_->kind != RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS) {
    // An assignment will follow, which starts the readers again.
    Unassign(rebalance_->partitions);
    recheck_ms_ = owned_.empty() ? INT64_MAX : clock_.NowMs() + 10'000;
  } else {
    if (rebalance_) owned_.insert_range(rebalance_->partitions | std::views::keys);
    if (!owned_.empty()) sink_->Refresh();
    StartReaders();
  }
  rebalance_.reset();
}

}  // namespace meltrun::ingest
