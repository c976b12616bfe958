#pragma once

#include <exception>
#include <list>
#include <optional>
#include <set>

#include "ingest/kafka/merge.h"
#include "table/table.h"

namespace meltrun::ingest {

// The partitions of some topics, each from its stored position.
//
// If it follows them, it shares them with the other members of its group. Otherwise it takes all, up to where they end
// now. Either way the group's offsets are only for tools that show lag.
//
// Partitions that need a Merge are all read by the member that has the topic's first partition. Their own members wait
// until the stored positions say that merging is over.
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

  bool awaits_commit() const override {
    return (rebalance_ || is_rechecking_ || has_fleeting_start_) && blocks_.empty();
  }
  void Confirm() override;
  void Acknowledge(const table::Positions& least, bool is_drained) override;

 private:
  struct Rebalance {
    rd_kafka_resp_err_t kind;
    Offsets partitions;
  };

  void Subscribe(const Topics& topics);
  Topics Describe(const std::vector<std::string>& names);
  void Arrange();
  void Rearrange();
  void Begin(const std::string& name, const Topic& topic, std::map<Partition, Start> starts, Offsets& fetched);
  void BeginMerge(const std::string& name, const Topic& topic, const std::map<Partition, Start>& starts, bool is_small);
  void AbandonMerge(const Merge& merge);
  void StartFetching(const Offsets& partitions);
  void Unassign(const Offsets& partitions);
  bool is_incremental() const;
  Millis StepMerges(Millis patience);
  void Fetch(Millis patience);
  bool WaitsForMore() const;
  void HandleError(const rd_kafka_message_t& message, const Partition& partition);

  const Options options_;
  Clock& clock_;
  const int64_t fetch_bytes_;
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
  std::exception_ptr failure_;  // Thrown once the blocks before it have been given.

  std::set<Partition> owned_;       // Those that the group has given this process, or all.
  int64_t recheck_ms_ = INT64_MAX;  // When to look whether merging for, or by, another member is over.
  bool is_rechecking_ = false;
  Blocks blocks_;
  std::optional<Reading::Shared> shared_;
  std::map<Partition, Reading> readings_;
  std::set<Partition> fetched_;  // Those that `consumer_` reads. The others are merged.
  std::optional<SideReader> side_reader_;
  std::list<Merge> merges_;
};

// Requests cost money and time, so fetches are large, and wait for records as long as freshness allows.
Properties ConsumerSettings(const KafkaSource::Options& options, int64_t memory_bytes);

}  // namespace meltrun::ingest
