#pragma once

#include <deque>

#include "ingest/kafka/starts.h"

namespace meltrun::ingest {

using Blocks = std::deque<std::shared_ptr<const Block>>;

// One partition that is being read: gathers its messages into blocks, and keeps its position.
class Reading {
 public:
  // What all partitions of one source share.
  struct Shared {
    Starts& starts;
    const TableFacts& tables;
    Destinations& destinations;
    Clock& clock;
    Blocks& blocks;  // Finished blocks go here.
    bool reads_headers;
    std::vector<Header> headers;  // Of the message at hand.
  };

  // It takes no record from `end` on.
  Reading(Shared& shared, Partition partition, Start start, int64_t end);

  // A record or the partition's present end. Throws if tombstones before it may have been lost.
  void Take(const rd_kafka_message_t& message);
  // Makes a block of what it has taken, unless its position is that of the last block.
  void Flush();
  // Goes into its position. See Progress::is_merging.
  void SetMerging(bool is_merging);

  const Start& start() const { return start_; }
  const Progress& progress() const { return progress_; }
  int64_t next() const { return progress_.offset; }
  int64_t end() const { return end_; }
  bool has_more() const { return next() < end_; }

  int64_t acknowledged = -1;  // The offset that the consumer group was last told.

 private:
  struct PartitionBlock;

  void PassOverHole(int64_t until);
  void ReadHeaders(const rd_kafka_message_t& message);
  void RouteTombstone(const rd_kafka_message_t& message);
  void AddRecord(const rd_kafka_message_t& message);

  Shared& shared_;
  const Partition partition_;
  const Start start_;
  const int64_t end_;
  Progress progress_;
  Progress flushed_;
  bool has_moved_ = true;  // So that even a partition without records gets its position stored.
  int64_t latest_ms_ = 0;  // Of its records.
  int64_t intact_until_;   // Holes before this offset have lost no tombstone that matters.
  std::shared_ptr<PartitionBlock> block_;

  // Of the last record, if routes choose by headers. The headers are those of the last block's last record.
  std::optional<uint64_t> last_key_hash_;
  std::vector<std::pair<std::string, std::string>> last_headers_;
};

}  // namespace meltrun::ingest
