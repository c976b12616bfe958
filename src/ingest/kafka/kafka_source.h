#pragma once

#include <deque>
#include <optional>

#include "ingest/kafka/starts.h"
#include "table/table.h"

namespace meltrun::ingest {

// The partitions of some topics, each from its stored position.
//
// If it follows them, it shares them with the other members of its group. Otherwise it takes all, up to where they end
// now. Either way the group's offsets are only for tools that show lag.
class KafkaSource final : public Source {
 public:
  struct Options {
    KafkaAddress address;
    Starts::Options starts;
    bool follows = false;
    Millis freshness{};
    bool reads_headers = true;  // librdkafka takes a third as long to parse them as to fetch a message.
  };

  KafkaSource(const table::Environment& environment, Options options);
  ~KafkaSource() override;

  void Open(Destinations& destinations) override;
  std::shared_ptr<const Block> Next(Millis patience) override;
  void MayHoldUntil(int64_t time_ms) override { release_ms_ = time_ms; }
  bool ended() const override;
  double share_read() const override;

  bool awaits_commit() const override { return (rebalance_ || has_fleeting_start_) && blocks_.empty(); }
  void Confirm() override;
  void Acknowledge(const table::Positions& least, bool is_drained) override;

 private:
  struct PartitionBlock;

  struct Reading {
    Start start;
    std::string topic_id;
    int64_t next = 0;
    int64_t end = INT64_MAX;
    int64_t acknowledged = -1;
    int64_t given = 0;  // Where the blocks so far end.
    std::shared_ptr<PartitionBlock> fetched;
  };
  struct Rebalance {
    rd_kafka_resp_err_t kind;
    Offsets partitions;
  };

  void Subscribe(const Topics& topics);
  Topics Describe(const std::vector<std::string>& names);
  void Assign(const Offsets& partitions);
  void Unassign(const Offsets& partitions);
  bool is_incremental() const;
  void Fetch(Millis patience);
  bool WaitsForMore() const;
  void HandleError(const rd_kafka_message_t& message, const Partition& partition);
  void Take(const rd_kafka_message_t& message, Reading& reading);
  void GiveBlock(const Partition& partition, Reading& reading);

  const Options options_;
  Clock& clock_;
  Cluster cluster_;
  KafkaClient consumer_;
  Destinations* destinations_ = nullptr;
  std::optional<Starts> starts_;

  std::vector<std::string> subscribed_;
  int64_t discover_ms_ = 0;
  int64_t heard_ms_ = 0;
  size_t held_bytes_ = 0;
  int64_t release_ms_ = 0;
  std::optional<Rebalance> rebalance_;
  bool has_fleeting_start_ = false;  // One that has to be stored before anything is read.
  bool is_closing_ = false;
  std::map<Partition, Reading> readings_;
  std::vector<Header> headers_;  // Of the message at hand.
  std::deque<std::shared_ptr<const Block>> blocks_;
};

// Requests cost money and time, so fetches are large, and wait for records as long as freshness allows.
Properties ConsumerSettings(const KafkaSource::Options& options, int64_t memory_bytes);

}  // namespace meltrun::ingest
