#include "ingest/kafka/starts.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

namespace meltrun::ingest {

namespace {

constexpr const char* kNoTableMark = "meltrun: no table yet";

// "kafka:CLUSTER:TOPIC_ID:" of a partition's stream.
std::string TopicPrefixOf(const std::string& stream) { return stream.substr(0, stream.rfind(':') + 1); }

bool IsInTopic(const Json& position, const std::string& topic) {
  return position.contains("topic") && position["topic"] == topic;
}

// Whether the topic did not have this partition yet when it was last read.
bool WasAdded(const Partition& partition, const std::string& stream, const table::Positions& known) {
  return !known.contains(stream) &&
         std::ranges::any_of(PositionsUnder(known, TopicPrefixOf(stream)), [&](const auto& one) {
           const int count = Progress::From(one.second).partitions;
           return count > 0 && count <= partition.number;
         });
}

}  // namespace

int64_t Start::ReachOf(const Json& position) const {
  if (position.is_null()) return origin;
  const int64_t offset = position.at("offset");
  if (!cut_epochs.empty()) {
    const Progress stored = Progress::From(position);
    if (const auto cut = cut_epochs.find(stored.epoch); cut != cut_epochs.end() && cut->second < stored.epoch_end)
      return cut->second;
  }
  return offset > end && offset <= lost_until ? end : offset;
}

Starts::Starts(Options options, const KafkaAddress& address, Cluster& cluster, Clock& clock, Destinations& destinations,
               const Topics& topics)
    : options_(std::move(options)),
      address_(address),
      cluster_(cluster),
      clock_(clock),
      destinations_(destinations),
      first_topics_(topics) {
  std::optional<Offsets>& resolved = *options_.resolved;
  if (!is_first_run_ || options_.place == "earliest" || resolved) return;
  Offsets offsets =
      options_.place == "latest" ? cluster.OffsetsOfGroup(address.group(), topics, kNoTableMark) : Offsets();
  offsets.merge(cluster.Resolve(options_.place, topics));
  resolved = std::move(offsets);
}

table::Positions Starts::KnownInCluster() const {
  const table::Positions known = destinations_.Known();
  return {std::from_range, PositionsUnder(known, cluster_.stream_prefix())};
}

bool Starts::IsFirstRun() const {
  return std::ranges::none_of(KnownInCluster() | std::views::values, [&](const Json& position) {
    const auto partition = PartitionAt(position);
    return partition && address_.Reads(partition->topic);
  });
}

const char* Starts::MarkOfSoleOffsets() {
  has_no_table_ = has_no_table_ && options_.place == "latest" && IsFirstRun();
  return has_no_table_ ? kNoTableMark : nullptr;
}

bool Starts::MayHaveLostTombstones(const std::string& topic, int64_t as_of_ms) {
  if (!tombstone_lifetimes_.contains(topic)) tombstone_lifetimes_[topic] = cluster_.TombstoneLifetime(topic);
  const std::optional<Millis> lifetime = tombstone_lifetimes_[topic];
  return lifetime && Millis(clock_.NowMs() - as_of_ms) > *lifetime && options_.tables.keyed(topic) == Keyed::kYes;
}

void Starts::ReportGap(const std::string& what) const {
  if (options_.skips_gaps) return options_.notify(what + "; going on with what is there");
  throw Error(what,
              "To go on without the records that are lost, use --on-gap skip. For right rows, load a new table from a "
              "fresh snapshot or with --backfill.",
              ErrorKind::kUnsafe);
}

// The place that the user gave is for a new table, or for a topic that they have added. A partition that has appeared
// since the pipeline began is all news. If it has had no table to keep its position yet, its group has.
int64_t Starts::OriginOf(const Partition& partition, const Resumption& from, int64_t beginning) {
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

// Whether the tables have read another topic of this name in its place, which is a gap. `stream` is one of its own.
bool Starts::WasReplaced(const std::string& topic, const std::string& stream, const table::Positions& known) const {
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

// After an unclean election, the new leader's log may end before records that were read, and then grow past them.
void Starts::FindCuts(const std::map<Partition, Resumption>& resumptions, const std::map<Partition, int>& leader_epochs,
                      std::map<Partition, Start>& starts) const {
  std::vector<std::pair<SideReader::Epoch, Progress>> checks;
  for (const auto& [partition, from] : resumptions) {
    for (const std::vector<Json>* positions : {&from.wanted, &from.others}) {
      for (const Json& position : *positions) {
        const Progress stored = position.is_null() ? Progress() : Progress::From(position);
        const int current = leader_epochs.at(partition);
        if (stored.epoch < 0 || current <= 0 || stored.epoch == current) continue;
        // A cluster that was restored from a backup may not have reached the stored epoch.
        checks.push_back({{partition, std::min(stored.epoch, current - 1)}, stored});
      }
    }
  }
  const auto ends = SideReader::EndsOfEpochs(address_, {std::from_range, checks | std::views::keys});
  for (const auto& [epoch, stored] : checks) {
    if (const auto end = ends.find(epoch); end != ends.end() && end->second < stored.epoch_end)
      starts.at(epoch.first).cut_epochs[stored.epoch] = end->second;
  }
}

// Sets where `start` begins: at the least position that a table wants.
void Starts::Place(const Partition& partition, const Resumption& from, int64_t beginning, Start& start) const {
  Progress least{.offset = INT64_MAX};
  int64_t as_of_ms = start.time_ms;
  int64_t highest = 0;
  std::optional<int64_t> read_on;
  std::optional<int64_t> cut;
  for (const Json& position : from.wanted) {
    Progress own = position.is_null() ? Progress{.offset = start.origin} : Progress::From(position);
    if (const int64_t reach = start.ReachOf(position); reach != own.offset) {
      cut = std::min(cut.value_or(reach), reach);
      own.offset = reach;
      own.epoch = -1;
    }
    if (!position.is_null() && own.offset > 0) {
      as_of_ms = std::min(as_of_ms, own.as_of_ms > 0 ? own.as_of_ms : options_.tables.committed_ms);
      read_on = std::min(read_on.value_or(own.offset), own.offset);
    }
    start.is_independent &= own.IsIndependent(start.progress.partitions);
    highest = std::max(highest, own.offset);
    if (own.offset < least.offset) least = own;
  }
  if (cut) {
    ReportGap(
        fmt::format("{}: the log has been cut back at offset {}, as by an unclean leader election, and records "
                    "that were read from there on are no longer in it",
                    partition.ToString(), *cut));
  }
  if (least.offset < beginning)
    ReportGap(fmt::format("{}: offset {} is next to be read, but the partition now begins at {}", partition.ToString(),
                          least.offset, beginning));
  if (highest > start.end)
    ReportGap(fmt::format("{}: offset {} is next to be read, but the partition ends at {}", partition.ToString(),
                          highest, start.end));
  start.lost_until = highest;
  start.origin = std::min(start.origin, start.end);
  start.progress.offset = std::clamp(least.offset, beginning, std::max(beginning, start.end));
  start.progress.as_of_ms = as_of_ms;
  start.first_read_on = read_on.value_or(0);
  if (start.progress.offset != least.offset) return;
  start.progress.epoch = least.epoch;
  start.progress.epoch_end = least.epoch_end;
}

std::map<Partition, Start> Starts::Of(const Offsets& partitions, const Topics& topics) {
  // Ends come after positions, so that no other process can have taken a position past them.
  const table::Positions known = destinations_.Known();
  const Offsets beginnings = cluster_.Beginnings(topics);
  const int64_t now_ms = clock_.NowMs();
  const std::map<Partition, Cluster::Listed> ends = cluster_.List(topics, RD_KAFKA_OFFSET_SPEC_LATEST);

  std::map<Partition, Start> starts;
  std::map<Partition, Resumption> resumptions;
  std::map<Partition, int> leader_epochs;
  std::map<std::string, bool> was_replaced;
  for (const Partition& partition : partitions | std::views::keys) {
    if (!ends.contains(partition))
      throw Error(fmt::format("{} has gone", partition.ToString()), "", ErrorKind::kOutage);
    const Topic& topic = topics.at(partition.topic);
    const std::string stream = cluster_.StreamOf(partition, topic, known);
    Resumption from = destinations_.Resume(stream, partition.topic);
    if (from.wanted.empty()) continue;
    if (!was_replaced.contains(partition.topic))
      was_replaced[partition.topic] = WasReplaced(partition.topic, stream, known);
    const int64_t beginning = beginnings.at(partition);
    const bool was_added = WasAdded(partition, stream, known);
    const bool needs_origin = !was_replaced[partition.topic] && std::ranges::contains(from.wanted, Json());
    const bool names_id = TopicPrefixOf(stream).ends_with(fmt::format(":{}:", topic.id));
    starts[partition] = {.stream = stream,
                         .topic_id = topic.id,
                         .progress = {.partitions = topic.partitions, .topic_id = names_id ? "" : topic.id},
                         .origin = was_added      ? 0
                                   : needs_origin ? OriginOf(partition, from, beginning)
                                                  : beginning,
                         .end = ends.at(partition).offset,
                         .time_ms = now_ms,
                         .is_independent = true};
    resumptions[partition] = std::move(from);
    leader_epochs[partition] = ends.at(partition).leader_epoch;
  }
  FindCuts(resumptions, leader_epochs, starts);
  for (auto& [partition, start] : starts) {
    Place(partition, resumptions.at(partition), beginnings.at(partition), start);
    // A partition that was added may have had tombstones for keys that were read from the others.
    if (WasAdded(partition, start.stream, known)) {
      for (const auto& [stream, position] : PositionsUnder(known, TopicPrefixOf(start.stream))) {
        if (const int64_t as_of_ms = Progress::From(position).as_of_ms; as_of_ms > 0)
          start.progress.as_of_ms = std::min(start.progress.as_of_ms, as_of_ms);
      }
    }
    // At the end of the log, the present leader vouches for all of it, even if no record is read.
    if (start.progress.offset == start.end && start.end > 0 && start.progress.epoch != leader_epochs.at(partition)) {
      start.progress.epoch = leader_epochs.at(partition);
      start.progress.epoch_end = start.end;
    }
  }
  return starts;
}

}  // namespace meltrun::ingest
