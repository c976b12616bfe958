#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>

#include "ingest/kafka/reading.h"
#include "ingest/kafka/side_reader.h"

namespace meltrun::ingest {

// Reads partitions of one topic in the order of their messages' time.
//
// When a topic is given more partitions, its keys move, and so a key's later changes can lie in another partition than
// its earlier ones. Merging is slower than reading each partition by itself, so it lasts only up to a horizon, after
// which every message was written with the present number of partitions.
//
// It works in rounds, each up to where the partitions ended when the round began, so that none is waited for in vain.
class Merge {
 public:
  struct Options {
    int64_t horizon_ms = 0;
    bool finishes_round = false;    // Whether it merges the whole first round, even past the horizon.
    bool orders_keyless = false;    // Whether two messages without keys may change the same row.
    Millis round_interval{};        // Zero if there is only one round.
    std::function<Offsets()> ends;  // For the next round.
    std::function<void(const rd_kafka_message_t&, const Partition&)> on_error;
  };

  // The horizon of a topic, from the time of the first message of each partition that has one. `count` has them all.
  static int64_t HorizonOf(const std::map<int, int64_t>& first_ms, int count, int64_t now_ms);

  Merge(SideReader& reader, Clock& clock, Options options, const std::map<Partition, Reading*>& readings);
  Merge(const Merge&) = delete;
  ~Merge();

  // Moves some messages into blocks, without waiting. Returns how soon it may have more.
  Millis Step();
  // Whether the partitions may now be read each by itself. It can still go on.
  bool is_done() const { return is_done_; }
  std::vector<Partition> partitions() const;

 private:
  struct Cursor {
    Partition partition;
    Reading* reading;
    int64_t end;  // Of this round.
    MessagePtr head;
    int64_t head_ms = 0;
    std::optional<int64_t> head_log_position;
  };

  bool Fill(Cursor& cursor);
  static bool ComesBefore(Cursor& a, Cursor& b);
  void TakeHead(Cursor& cursor);
  Millis EndRound();
  void Finish(bool is_past_horizon);
  void Flush();

  SideReader& reader_;
  Clock& clock_;
  const Options options_;
  std::vector<Cursor> cursors_;
  int64_t round_began_ms_ = INT64_MAX;
  int64_t future_ms_ = 0;  // No message can have been written later.
  bool has_passed_horizon_ = false;
  bool is_done_ = false;
  // The blocks that are being filled have no key in common, so they may be applied in any order.
  absl::flat_hash_map<uint64_t, int> partition_of_key_;
};

}  // namespace meltrun::ingest
