// What KafkaConnector does for commands such as `pipeline status` and `pipeline seek`.
#include <fmt/format.h>

#include "base/units.h"
#include "connectors/kafka/kafka_connector.h"

namespace meltrun::ingest {
namespace {

// The part of a position's key that follows the stream: an owner, a route, both or nothing.
std::string SuffixOfKey(const std::string& key) { return key.substr(StreamOfKey(key).size()); }

// Whether a position is this pipeline's. Another pipeline may write other columns of the table from the same topic.
bool Owns(const PipelineState& state, const std::string& key) {
  const std::string suffix = SuffixOfKey(key);
  return std::ranges::any_of(
      state.routes, [&](const std::string& route) { return suffix == route || suffix == PositionKeyOf(route); });
}

// Where the pipeline would go on in each partition that it has read: the least of its tables' offsets.
Offsets NextOffsets(const StoredPipeline& pipeline, Cluster& cluster, const Topics& topics) {
  const std::multimap<std::string, Json> positions = pipeline.AllPositions();
  const table::Positions known(std::from_range, positions);
  std::map<std::string, TopicPartition> partition_of_stream;
  for (const TopicPartition& partition : EachPartition(topics, 0) | std::views::keys)
    partition_of_stream[cluster.StreamOf(partition, topics.at(partition.topic), known)] = partition;
  Offsets offsets;
  for (const auto& [key, position] : positions) {
    const auto partition = partition_of_stream.find(StreamOfKey(key));
    if (partition == partition_of_stream.end() || IsVoucherKey(key) || !Owns(pipeline.state(), key)) continue;
    int64_t& least = offsets.try_emplace(partition->second, INT64_MAX).first->second;
    least = std::min(least, OffsetOf(position));
  }
  return offsets;
}

// Stores `offsets` in the pipeline's tables. With `is_forward_only`, a table that is further on stays where it is.
void MoveTables(StoredPipeline& pipeline, Cluster& cluster, const Topics& topics, const Offsets& offsets,
                bool is_forward_only) {
  const table::Positions known(std::from_range, pipeline.AllPositions());
  pipeline.ChangeTables([&](const table::Table& table, table::Change& change) {
    table::Positions stored = PositionsToChange(table, change);
    // A table gets a position in each partition of the topics that it has read, under whatever id they had then.
    std::map<std::string, std::set<std::string>> suffixes_of_topic;
    for (const auto& [key, position] : stored) {
      if (const auto partition = PartitionAt(position); partition && Owns(pipeline.state(), key))
        suffixes_of_topic[partition->topic].insert(SuffixOfKey(key));
    }
    for (const auto& [partition, offset] : offsets) {
      std::set<std::string>& suffixes = suffixes_of_topic[partition.topic];
      // Vouchers move the tables that have no position, or do not exist yet.
      if (&table == pipeline.tables()[0].get() || change.forgets_positions)
        suffixes.insert_range(pipeline.state().routes);
      for (const std::string& suffix : suffixes) {
        const std::string key = cluster.StreamOf(partition, topics.at(partition.topic), known) + suffix;
        if (is_forward_only && OffsetOf(stored[key]) > offset) continue;
        Json position = PartitionPosition{.offset = offset}.ToPosition(partition);
        // The position must differ from that of an earlier seek, or a quiet range that starts there would still apply.
        position["sought_at"] = table.environment().clock.NowMs();
        change.advances.push_back({key, stored[key], std::move(position)});
      }
    }
    PipelineState::Edit(change.metadata.properties, pipeline.name(),
                        [](PipelineState& state) { state.has_failed = false; });
  });
}

}  // namespace

void KafkaConnector::AddLag(const StoredPipeline& pipeline, Json& status) const {
  Cluster cluster(options_.address);
  const Topics topics = cluster.FindTopics();
  const Offsets next = NextOffsets(pipeline, cluster, topics);
  const Offsets beginnings = cluster.Beginnings(topics);
  int64_t total = 0;
  for (const auto& [partition, end] : cluster.Ends(topics)) {
    const bool was_read = next.contains(partition);
    const int64_t lag = std::max<int64_t>(0, end - (was_read ? next : beginnings).at(partition));
    total += lag;
    status["partitions"].push_back({{"topic", partition.topic},
                                    {"partition", partition.number},
                                    {"offset", was_read ? Json(next.at(partition)) : Json()},
                                    {"end", end},
                                    {"lag", lag}});
  }
  status["lag"] = total;
}

Json KafkaConnector::Seek(StoredPipeline& pipeline, const SeekTarget& target) const {
  const bool is_offset = target.place.find_first_not_of("0123456789") == std::string::npos;
  if (!is_offset) At("--to", [&] { RequirePlace(target.place); });
  Cluster cluster(options_.address);
  const Topics topics = cluster.FindTopics();
  const Offsets beginnings = cluster.Beginnings(topics);
  Offsets offsets = is_offset ? beginnings : cluster.Resolve(target.place, topics);
  std::erase_if(offsets, [&](const auto& entry) {
    const TopicPartition& one = entry.first;
    return !beginnings.contains(one) || one.topic != target.topic.value_or(one.topic) ||
           one.number != target.partition.value_or(one.number);
  });
  if (offsets.empty())
    throw Error(fmt::format("pipeline {} reads no such partition", pipeline.name()), "See meltrun pipeline status.");
  if (is_offset && offsets.size() > 1)
    throw Error::Usage("an offset is a place in one partition", "Say which with --topic and --partition.");
  if (is_offset) offsets.begin()->second = ParseInteger(target.place);

  const Offsets ends = cluster.Ends(topics);
  const Offsets before = NextOffsets(pipeline, cluster, topics);
  Json moves = Json::array();
  for (const auto& [partition, offset] : offsets) {
    if (offset < beginnings.at(partition) || offset > ends.at(partition))
      throw Error(fmt::format("{} has no offset {}: it goes from {} to {}", partition.ToString(), offset,
                              beginnings.at(partition), ends.at(partition)));
    moves.push_back({{"topic", partition.topic},
                     {"partition", partition.number},
                     {"from", before.contains(partition) ? Json(before.at(partition)) : Json()},
                     {"to", offset}});
  }
  // Tables may be at different places. What looks like a step forward must not make one of them repeat records.
  const bool looks_forward = std::ranges::all_of(
      offsets, [&](const auto& one) { return before.contains(one.first) && before.at(one.first) < one.second; });
  MoveTables(pipeline, cluster, topics, offsets, looks_forward || target.is_forward_only);
  return moves;
}

// A position that another pipeline of the table reads on from stays.
void KafkaConnector::Drop(StoredPipeline& pipeline, bool /*is_forced*/) const {
  pipeline.Drop([&](const std::string& key, const Json& position, const std::map<std::string, PipelineState>& others) {
    const auto reads_it = [partition = PartitionAt(position)](const PipelineState& state) {
      const std::optional<KafkaAddress> address = AddressIn(state);
      return partition && address && address->Reads(partition->topic);
    };
    const bool is_shared =
        PositionKeyOf(key) == StreamOfKey(key) && std::ranges::any_of(others | std::views::values, reads_it);
    return reads_it(pipeline.state()) && Owns(pipeline.state(), key) && !is_shared;
  });
  try {
    Cluster(options_.address).DeleteGroup(options_.address.group());
  } catch (const Error& error) {
    options_.starts.notify(fmt::format("its consumer group stays until it expires: {}", error.what()));
  }
}

bool KafkaConnector::CanReplay(const table::Table& /*table*/, const table::Advance& rewound) {
  const std::optional<TopicPartition> partition = PartitionAt(rewound.from);
  if (!partition || !options_.address.Reads(partition->topic)) return false;
  if (!cluster_) cluster_.emplace(options_.address);
  const std::string stream = StreamOfKey(rewound.source);
  const Topics topics = cluster_->Describe({partition->topic});
  return !topics.empty() &&
         cluster_->StreamOf(*partition, topics.begin()->second, {{stream, rewound.from}}) == stream &&
         cluster_->Beginnings(topics).at(*partition) <= std::max<int64_t>(0, OffsetOf(rewound.to));
}

}  // namespace meltrun::ingest
