#include "connectors/kafka/start_planner.h"

namespace meltrun::ingest {

namespace {

constexpr const char* kNoTableMark = "meltrun: no table yet";

// Returns the "kafka:CLUSTER:TOPIC_ID:" prefix of a partition's stream.
std::string TopicPrefixOf(const std::string& stream) { return stream.substr(0, stream.rfind(':') + 1); }

bool IsInTopic(const Json& position, const std::string& topic) {
  return position.contains("topic") && position["topic"] == topic;
}

// Whether the topic did not have this partition yet when it was last read.
bool WasAdded(const TopicPartition& partition, const std::string& stream, const table::Positions& known) {
  return !known.contains(stream) &&
         std::ranges::any_of(PositionsUnder(known, TopicPrefixOf(stream)), [&](const auto& one) {
           const int count = PartitionPosition::From(one.second).partitions;
           return count > 0 && count <= partition.number;
         });
}

}  // namespace

int64_t PartitionStart::ReachOf(const Json& position) const {
  if (position.is_null()) return origin;
  const int64_t offset = position.at("offset");
  if (!truncated_epochs.empty()) {
    const PartitionPosition stored = PartitionPosition::From(position);
    if (const auto truncation = truncated_epochs.find(stored.epoch);
        truncation != truncated_epochs.end() && truncation->second < stored.epoch_end)
      return truncation->second;
  }
  return offset > end && offset <= lost_until ? end : offset;
}

StartPlanner::StartPlanner(Options options, const KafkaAddress& address, Cluster& cluster, Clock& clock,
                           RecordSink& sink, const Topics& topics)
    : options_(std::move(options)),
      address_(address),
      cluster_(cluster),
      clock_(clock),
      sink_(sink),
      first_topics_(topics) {
  std::optional<Offsets>& resolved = *options_.resolved;
  if (!is_first_run_ || options_.place == "earliest" || resolved) return;
  Offsets offsets =
      options_.place == "latest" ? cluster.OffsetsOfGroup(address.group(), topics, kNoTableMark) : Offsets();
  offsets.merge(cluster.Resolve(options_.place, topics));
  resolved = std::move(offsets);
}

table::Positions StartPlanner::KnownInCluster() const {
  const table::Positions known = sink_.Known();
  return {std::from_range, PositionsUnder(known, cluster_.stream_prefix())};
}

bool StartPlanner::IsFirstRun() const {
  return std::ranges::none_of(KnownInCluster() | std::views::values, [&](const Json& position) {
    const auto partition = PartitionAt(position);
    return partition && address_.Reads(partition->topic);
  });
}

const char* StartPlanner::GroupOffsetMark() {
  has_no_table_ = has_no_table_ && options_.place == "latest" && IsFirstRun();
  return has_no_table_ ? kNoTableMark : nullptr;
}

bool StartPlanner::MayHaveLostTombstones(const std::string& topic, int64_t as_of_ms) {
  const std::optional<Millis> lifetime = cluster_.RetentionOf(topic).tombstone_time;
  return lifetime && Millis(clock_.NowMs() - as_of_ms) > *lifetime && options_.tables.keyed(topic) == Keyed::kYes;
}

void StartPlanner::ReportGap(const std::string& what) const {
  if (options_.skips_gaps) return options_.notify(what + "; going on with what is there");
  throw Error(what,
              "To go on without the records that are lost, use --on-gap skip. For right rows, load a new table from a "
              "fresh snapshot or with --backfill.",
              ErrorKind::kUnsafe);
}

// Returns where a table without a position begins. The user's place applies to a new table, or to a topic that they
// have added. A partition that has appeared since the pipeline began is read from its beginning. If no table has stored
// the partition's position yet, the consumer group may have.
int64_t StartPlanner::OriginOf(const TopicPartition& partition, const Resumption& from, int64_t beginning) {
  const auto topic = first_topics_.find(partition.topic);
  if (options_.place == "earliest" || topic == first_topics_.end() || partition.number >= topic->second.partitions)
    return beginning;
  if (!is_first_run_ && std::ranges::all_of(from.wanted, &Json::is_null)) {
    if (!group_offsets_) group_offsets_ = cluster_.OffsetsOfGroup(address_.group(), first_topics_);
    if (group_offsets_->contains(partition)) return group_offsets_->at(partition);
    const auto is_of_topic = [&](const Json& position) { return IsInTopic(position, partition.topic); };
    if (!std::ranges::contains(address_.topics, partition.topic) ||
        std::ranges::any_of(KnownInCluster() | std::views::values, is_of_topic))
      return beginning;
  }
  std::optional<Offsets>& resolved = *options_.resolved;
  if (!resolved) resolved = cluster_.Resolve(options_.place, first_topics_);
  if (const auto given = resolved->find(partition); given != resolved->end()) return given->second;
  if (!options_.place.starts_with("offsets:")) return beginning;
  throw Error(fmt::format("{} has no offset for {}", options_.place.substr(8), partition.ToString()),
              "Give one for every partition.");
}

// Whether the tables have read a different topic of the same name, which is reported as a gap. `stream` is the stream
// of one of the present topic's partitions.
bool StartPlanner::WasReplaced(const std::string& topic, const std::string& stream,
                               const table::Positions& known) const {
  if (!PositionsUnder(known, TopicPrefixOf(stream)).empty()) return false;
  std::set<std::string> clusters;
  for (const auto& [other, position] : known) {
    if (IsInTopic(position, topic)) clusters.insert(other.substr(0, other.find(':', other.find(':') + 1) + 1));
  }
  if (clusters.contains(cluster_.stream_prefix())) {
    ReportGap(fmt::format("topic {} has been deleted and created again since it was last read", topic));
    return true;
  }
  // Other pipelines may bring a topic of the same name from other clusters.
  const TableFacts& tables = options_.tables;
  std::set<std::string> elsewhere;
  bool was_read_here = false;
  for (const auto& [name, reader] : tables.readers) {
    if (!reader.Reads(topic)) continue;
    was_read_here |= reader.SharesBrokerWith(address_);
    if (name != tables.pipeline && !reader.SharesBrokerWith(address_)) elsewhere.insert(reader.brokers);
  }
  if (clusters.size() <= elsewhere.size()) return false;
  if (was_read_here) {
    ReportGap(fmt::format(
        "topic {} is in another cluster than when it was last read at this address, so its offsets mean other records",
        topic));
    return true;
  }
  if (tables.has_start) return false;
  throw Error::Usage(
      fmt::format("topic {} was last read from another cluster, whose offsets mean nothing in this one", topic),
      "If this is a copy of that topic, say where to go on with --start-from. If it has other records, give this "
      "pipeline a --name of its own.");
}

// Fills in PartitionStart::truncated_epochs. After an unclean leader election, the new leader's log may end before
// records that were read, and then grow past them.
void StartPlanner::FindTruncations(const std::map<TopicPartition, Resumption>& resumptions,
                                   const std::map<TopicPartition, Cluster::ListedOffset>& latest,
                                   StartMap& starts) const {
  std::vector<std::pair<SideReader::Epoch, PartitionPosition>> checks;
  for (const auto& [partition, from] : resumptions) {
    for (const std::vector<Json>* positions : {&from.wanted, &from.others}) {
      for (const Json& position : *positions) {
        const PartitionPosition stored = position.is_null() ? PartitionPosition() : PartitionPosition::From(position);
        const int current = latest.at(partition).leader_epoch;
        if (stored.epoch < 0 || current <= 0 || stored.epoch == current) continue;
        // A cluster that was restored from a backup may not have reached the stored epoch.
        checks.push_back({{partition, std::min(stored.epoch, current - 1)}, stored});
      }
    }
  }
  const auto ends = SideReader::EndsOfEpochs(address_, {std::from_range, checks | std::views::keys});
  for (const auto& [epoch, stored] : checks) {
    if (const auto end = ends.find(epoch); end != ends.end() && end->second < stored.epoch_end)
      starts.at(epoch.first).truncated_epochs[stored.epoch] = end->second;
  }
}

// Sets `start.position` to the lowest position that a table wants, and reports any gap.
void StartPlanner::SetPosition(const TopicPartition& partition, const Resumption& from, int64_t beginning,
                               PartitionStart& start) const {
  PartitionPosition least{.offset = INT64_MAX};
  int64_t as_of_ms = start.time_ms;
  int64_t highest = 0;
  std::optional<int64_t> resumed_offset;
  std::optional<int64_t> truncation;
  for (const Json& position : from.wanted) {
    PartitionPosition own =
        position.is_null() ? PartitionPosition{.offset = start.origin} : PartitionPosition::From(position);
    if (const int64_t reach = start.ReachOf(position); reach != own.offset) {
      truncation = std::min(truncation.value_or(reach), reach);
      own.offset = reach;
      own.epoch = -1;
    }
    if (!position.is_null() && own.offset > 0) {
      as_of_ms = std::min(as_of_ms, own.as_of_ms > 0 ? own.as_of_ms : options_.tables.committed_ms);
      resumed_offset = std::min(resumed_offset.value_or(own.offset), own.offset);
    }
    start.is_independent &= own.IsIndependent(start.position.partitions);
    highest = std::max(highest, own.offset);
    if (own.offset < least.offset) least = own;
  }
  if (truncation) {
    ReportGap(
        fmt::format("{}: the log has been cut back at offset {}, as by an unclean leader election, and records "
                    "that were read from there on are no longer in it",
                    partition.ToString(), *truncation));
  }
  if (least.offset < beginning)
    ReportGap(fmt::format("{}: offset {} is next to be read, but the partition now begins at {}", partition.ToString(),
                          least.offset, beginning));
  if (highest > start.end)
    ReportGap(fmt::format("{}: offset {} is next to be read, but the partition ends at {}", partition.ToString(),
                          highest, start.end));
  start.lost_until = highest;
  start.origin = std::min(start.origin, start.end);
  start.position.offset = std::clamp(least.offset, beginning, std::max(beginning, start.end));
  start.position.as_of_ms = as_of_ms;
  start.first_resumed_offset = resumed_offset.value_or(0);
  if (start.position.offset != least.offset) return;
  start.position.epoch = least.epoch;
  start.position.epoch_end = least.epoch_end;
}

StartMap StartPlanner::Of(const Offsets& partitions, const Topics& topics) {
  // The ends are listed after the positions are read, so that no other process can have moved a position past them.
  const table::Positions known = sink_.Known();
  const Offsets beginnings = cluster_.Beginnings(topics);
  const int64_t now_ms = clock_.NowMs();
  const std::map<TopicPartition, Cluster::ListedOffset> ends = cluster_.List(topics, RD_KAFKA_OFFSET_SPEC_LATEST);

  StartMap starts;
  std::map<TopicPartition, Resumption> resumptions;
  std::map<std::string, bool> was_replaced;
  for (const TopicPartition& partition : partitions | std::views::keys) {
    if (!ends.contains(partition))
      throw Error(fmt::format("{} has gone", partition.ToString()), "", ErrorKind::kOutage);
    const Topic& topic = topics.at(partition.topic);
    const std::string stream = cluster_.StreamOf(partition, topic, known);
    Resumption from = sink_.Resume(stream, partition.topic);
    if (from.wanted.empty()) continue;
    if (!was_replaced.contains(partition.topic))
      was_replaced[partition.topic] = WasReplaced(partition.topic, stream, known);
    const int64_t beginning = beginnings.at(partition);
    const bool was_added = WasAdded(partition, stream, known);
    const bool needs_origin = !was_replaced[partition.topic] && std::ranges::contains(from.wanted, Json());
    const bool names_id = TopicPrefixOf(stream).ends_with(fmt::format(":{}:", topic.id));
    starts[partition] = {.stream = stream,
                         .topic_id = topic.id,
                         .position = {.partitions = topic.partitions, .topic_id = names_id ? "" : topic.id},
                         .origin = was_added      ? 0
                                   : needs_origin ? OriginOf(partition, from, beginning)
                                                  : beginning,
                         .end = ends.at(partition).offset,
                         .time_ms = now_ms,
                         .is_independent = true};
    resumptions[partition] = std::move(from);
  }
  FindTruncations(resumptions, ends, starts);
  for (auto& [partition, start] : starts) {
    SetPosition(partition, resumptions.at(partition), beginnings.at(partition), start);
    // A partition that was added may have had tombstones for keys that were read from the others.
    if (WasAdded(partition, start.stream, known)) {
      for (const auto& [stream, position] : PositionsUnder(known, TopicPrefixOf(start.stream))) {
        if (const int64_t as_of_ms = PartitionPosition::From(position).as_of_ms; as_of_ms > 0)
          start.position.as_of_ms = std::min(start.position.as_of_ms, as_of_ms);
      }
    }
    // At the end of the log, the position can take the present leader's epoch even though no record is read.
    const int epoch = ends.at(partition).leader_epoch;
    if (start.position.offset == start.end && start.end > 0 && start.position.epoch != epoch) {
      start.position.epoch = epoch;
      start.position.epoch_end = start.end;
    }
  }
  return starts;
}

}  // namespace meltrun::ingest
