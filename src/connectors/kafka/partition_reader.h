#pragma once

#include <deque>

#include "connectors/kafka/start_planner.h"

namespace meltrun::ingest {

using Blocks = std::deque<std::shared_ptr<const Block>>;

// Gathers the messages of one partition into blocks, and tracks the partition's position. The caller fetches the
// messages.
class PartitionReader {
 public:
  // The state that all readers of one KafkaSource share.
  struct Shared {
    StartPlanner& starts;
    const TableFacts& tables;
    RecordSink& sink;
    Clock& clock;
    Blocks& blocks;  // Finished blocks go here.
    bool reads_headers;
    std::vector<Header> headers;  // Scratch space for the headers of the current message.
  };

  // Records at offset `end` and later are ignored.
  PartitionReader(Shared& shared, TopicPartition partition, PartitionStart start, int64_t end);

  // Takes the next message, which is a record or an end-of-partition event. Throws if tombstones before it may have
  // been lost.
  void Take(const rd_kafka_message_t& message);
  // Makes a block of the records taken so far, unless the position is unchanged since the last block.
  void Flush();
  // Sets PartitionPosition::is_merging in the reader's position.
  void SetMerging(bool is_merging);

  const PartitionStart& start() const { return start_; }
  const PartitionPosition& position() const { return position_; }
  int64_t next() const { return position_.offset; }
  int64_t end() const { return end_; }
  bool has_more() const { return next() < end_; }

  // The offset after the last finished block.
  int64_t flushed() const { return flushed_.offset; }

  // Says that every table has committed the records before `offset`.
  void NoteCommitted(int64_t offset);
  int64_t committed() const { return committed_; }
  // Whether the records that are not committed have used up half of what the topic retains, in time or in bytes.
  bool IsNear(const TopicRetention& retention) const;

 private:
  struct PartitionBlock;

  void SkipHole(int64_t until);
  void ReadHeaders(const rd_kafka_message_t& message);
  void RouteTombstone(const rd_kafka_message_t& message);
  void AddRecord(const rd_kafka_message_t& message);

  Shared& shared_;
  const TopicPartition partition_;
  const PartitionStart start_;
  const int64_t end_;
  PartitionPosition position_;
  PartitionPosition flushed_;  // The position after the last block.
  // Whether the position has changed since the last block. It starts as true so that even a partition without records
  // gets its position stored.
  bool has_moved_ = true;
  int64_t latest_ms_ = 0;                  // The latest timestamp among the records taken.
  int64_t intact_until_;                   // Holes before this offset have lost no tombstone that matters.
  std::shared_ptr<PartitionBlock> block_;  // The unfinished block, or null.

  int64_t committed_ = -1;
  int64_t uncommitted_bytes_ = 0;
  std::optional<int64_t> uncommitted_since_ms_;  // The timestamp of the first record that is not committed.

  // RouteTombstone needs these if routes choose by headers: the hash of the last record's key, and the headers of the
  // last record in the last finished block.
  std::optional<uint64_t> last_key_hash_;
  std::vector<std::pair<std::string, std::string>> last_headers_;
};

}  // namespace meltrun::ingest
