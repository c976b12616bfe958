#pragma once

#include <exception>
#include <list>
#include <optional>
#include <set>

#include "connectors/kafka/partition_merger.h"
#include "table/table.h"

namespace meltrun::ingest {

// Reads the partitions of some Kafka topics, each from its stored position.
//
// When following, it shares the partitions with the other members of its consumer group. Otherwise it reads all of
// them, up to where they end now. Positions come from the tables; the group's offsets are committed for tools that show
// lag.
//
// Partitions that need a PartitionMerger are all read by the member that owns the topic's first partition. Their own
// members wait until the stored positions say that merging is over.
class KafkaSource final : public Source {
 public:
  struct Options {
    KafkaAddress address;
    StartPlanner::Options starts;
    bool follows = false;      // Whether to keep waiting for new records.
    Millis fetch_wait{};       // How long the brokers may gather records for a fetch while following.
    Millis review_interval{};  // How often to look for new topics, and at what other members have committed.
    // Whether any route needs headers. librdkafka takes a third as long to parse them as to fetch a message.
    bool reads_headers = true;
  };

  KafkaSource(const table::Environment& environment, Options options);
  ~KafkaSource() override;

  void Open(RecordSink& sink) override;
  std::shared_ptr<const Block> Next(Millis patience) override;
  void MayHoldUntil(int64_t time_ms) override { release_ms_ = time_ms; }
  bool ended() const override;
  double share_read() const override;
  void Review() override;
  bool is_at_risk() const override { return is_at_risk_; }
  std::function<bool()> MarkEnd() override;
  double share_of_source() const override;

  bool awaits_commit() const override {
    return (rebalance_ || is_rechecking_ || has_unsaved_start_) && blocks_.empty();
  }
  void Confirm() override;
  void Acknowledge(const table::Positions& least, bool is_drained) override;

 private:
  // An assignment or a revocation of partitions, which is carried out after the next commit.
  struct Rebalance {
    rd_kafka_resp_err_t kind;
    Offsets partitions;
  };

  void Subscribe(const Topics& topics);
  Topics Describe(const std::vector<std::string>& names);
  void StartReaders();
  void ReassignPartitions();
  void StartTopic(const std::string& name, const Topic& topic, StartMap starts, Offsets& fetched);
  void StartMerge(const std::string& name, const Topic& topic, const StartMap& starts, bool is_small);
  void AbandonMerge(const PartitionMerger& merger);
  void StartFetching(const Offsets& partitions);
  void Unassign(const Offsets& partitions);
  // Whether partitions are assigned and revoked one by one, as in the cooperative protocol, and not all at once.
  bool is_incremental() const;
  Millis StepMerges(Millis patience);
  void Fetch(Millis patience);
  // Whether to hold back the fetched records, so as to make larger blocks.
  bool WaitsForMore() const;
  void HandleError(const rd_kafka_message_t& message, const TopicPartition& partition);

  const Options options_;
  Clock& clock_;
  const int64_t fetch_bytes_;
  Cluster cluster_;
  KafkaClient consumer_;
  RecordSink* sink_ = nullptr;
  std::optional<StartPlanner> starts_;

  std::vector<std::string> subscribed_;
  std::map<std::string, int> partition_counts_;  // Of the subscribed topics, as last described.
  int64_t discover_ms_ = 0;                      // When to look for new topics next.
  int64_t last_contact_ms_ = 0;                  // When the brokers were last known to be up.
  size_t held_bytes_ = 0;                        // The size of the records that are fetched and not yet in a block.
  int64_t release_ms_ = 0;                       // When those records must go into blocks at the latest.
  std::optional<Rebalance> rebalance_;
  bool has_unsaved_start_ = false;  // Whether the offsets of "latest" must be stored before anything is read.
  bool is_at_risk_ = false;
  bool is_closing_ = false;
  std::exception_ptr failure_;  // Thrown once the blocks before it have been returned.

  // The partitions that the group has assigned to this process, or all if not following.
  std::set<TopicPartition> owned_;
  std::set<TopicPartition> unwanted_;  // The owned partitions that no route takes.
  int64_t recheck_ms_ = INT64_MAX;     // When to check whether merging for, or by, another member is over.
  bool is_rechecking_ = false;         // Whether that check is due, and waits for a commit.
  Blocks blocks_;
  std::optional<PartitionReader::Shared> shared_;
  std::map<TopicPartition, PartitionReader> readers_;
  std::set<TopicPartition> fetched_;  // The partitions that `consumer_` reads. Merged ones use `side_reader_`.
  std::optional<SideReader> side_reader_;
  std::list<PartitionMerger> mergers_;
};

// Returns the librdkafka settings of a KafkaSource's consumer. Requests cost money and time, so fetches are large, and
// wait for records as long as the options allow.
Properties ConsumerSettings(const KafkaSource::Options& options, int64_t memory_bytes);

}  // namespace meltrun::ingest
