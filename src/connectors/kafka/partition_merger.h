#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>

#include "connectors/kafka/partition_reader.h"
#include "connectors/kafka/side_reader.h"

namespace meltrun::ingest {

// Reads several partitions of one topic in the order of their messages' timestamps.
//
// When a topic is given more partitions, keys move, so a key's later changes can be in another partition than its
// earlier ones. Merging is slower than reading each partition by itself, so it lasts only up to a horizon: a time after
// which every message was written with the present number of partitions.
//
// Merging goes in rounds. Each round reads up to where the partitions ended when it began, so that it never waits for
// an idle partition.
class PartitionMerger {
 public:
  struct Options {
    int64_t horizon_ms = 0;
    bool finishes_round = false;    // Whether to merge the whole first round, even past the horizon.
    bool orders_keyless = false;    // Whether two messages without keys may change the same row.
    Millis round_interval{};        // The least time between the starts of rounds. Zero if there is only one.
    std::function<Offsets()> ends;  // Returns the partitions' current ends, for the next round.
    std::function<void(const rd_kafka_message_t&, const TopicPartition&)> on_error;
  };

  // Estimates the horizon of a topic with `count` partitions. `first_ms` has the timestamp of the first message in each
  // partition that is not empty.
  static int64_t HorizonOf(const std::map<int, int64_t>& first_ms, int count, int64_t now_ms);

  PartitionMerger(SideReader& side_reader, Clock& clock, Options options,
                  const std::map<TopicPartition, PartitionReader*>& readers);
  PartitionMerger(const PartitionMerger&) = delete;
  ~PartitionMerger();

  // Passes some messages to the partitions' readers, without waiting. Returns how long to wait before the next call.
  Millis Step();
  // Whether the partitions may now be read separately. Step may still be called.
  bool is_done() const { return is_done_; }
  std::vector<TopicPartition> partitions() const;

 private:
  // The state of one partition.
  struct Cursor {
    TopicPartition partition;
    PartitionReader* reader;
    int64_t end;      // The offset at which this round ends.
    MessagePtr head;  // The next message. Null until it has been fetched.
    int64_t head_ms = 0;
    std::optional<int64_t> head_log_position;  // Its position in the source database's log, which breaks ties.
  };

  bool Fill(Cursor& cursor);
  static bool ComesBefore(Cursor& a, Cursor& b);
  void TakeHead(Cursor& cursor);
  Millis EndRound();
  void Finish(bool is_past_horizon);
  void Flush();

  SideReader& side_reader_;
  Clock& clock_;
  const Options options_;
  std::vector<Cursor> cursors_;
  int64_t round_began_ms_ = INT64_MAX;
  int64_t future_ms_ = 0;  // A timestamp later than this cannot be true, and is ignored.
  bool has_passed_horizon_ = false;
  bool is_done_ = false;
  // The partition of each key hash in the unfinished blocks. They are flushed before a key appears in two of them, so
  // they may be applied in any order.
  absl::flat_hash_map<uint64_t, int> partition_of_key_;
};

}  // namespace meltrun::ingest
