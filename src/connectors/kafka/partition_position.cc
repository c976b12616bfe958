#include "connectors/kafka/partition_position.h"

namespace meltrun::ingest {

PartitionPosition PartitionPosition::From(const Json& position) {
  const int64_t offset = position.at("offset");
  return {.offset = offset,
          .epoch = position.value("epoch", -1),
          .epoch_end = position.value("epoch_end", offset),
          .as_of_ms = position.value("as_of", int64_t{0}),
          .partitions = position.value("partitions", 0),
          .is_merging = position.value("merging", false),
          .topic_id = position.value("topic_id", "")};
}

Json PartitionPosition::ToPosition(const TopicPartition& partition) const {
  Json position = {{"topic", partition.topic}, {"partition", partition.number}, {"offset", offset}};
  if (epoch >= 0) position["epoch"] = epoch;
  if (epoch >= 0 && epoch_end != offset) position["epoch_end"] = epoch_end;
  if (as_of_ms > 0 && offset > 0) position["as_of"] = as_of_ms;
  if (partitions > 0) position["partitions"] = partitions;
  if (is_merging) position["merging"] = true;
  if (!topic_id.empty()) position["topic_id"] = topic_id;
  return position;
}

std::optional<TopicPartition> PartitionAt(const Json& position) {
  if (!position.contains("topic")) return std::nullopt;
  return TopicPartition{position["topic"], position.at("partition")};
}

}  // namespace meltrun::ingest
