#pragma once

#include <variant>

#include "connectors/connector_kind.h"
#include "connectors/files/file_source.h"
#include "connectors/kafka/kafka_source.h"
#include "connectors/records/record_connector.h"

namespace meltrun::ingest {

// The kind of source that reads kafka:// addresses.
ConnectorKind KafkaConnectorKind();

// The connector for Kafka topics. Before the topics, it reads each route's --backfill.
class KafkaConnector final : public RecordConnector {
 public:
  // What a route's tables are filled from before they take the topics: nothing, a table or files.
  using Backfill = std::variant<std::monostate, catalog::TableName, FileSource::Options>;

  // `backfills` has one for each route. `has_start` says whether the user has given --start-from.
  KafkaConnector(KafkaSource::Options options, std::vector<RecordRoute> routes = {},
                 std::vector<Backfill> backfills = {}, bool has_start = false)
      : RecordConnector(std::move(routes)),
        options_(std::move(options)),
        backfills_(std::move(backfills)),
        has_start_(has_start) {}

  // The address that a pipeline's state holds, with no settings but its group. Nothing for another kind of source.
  static std::optional<KafkaAddress> AddressIn(const PipelineState& state);

  std::unique_ptr<Feed> Open(FeedContext& context) override;
  Previews Preview(FeedContext& context) override;
  void Describe(PipelineState& state) const override;
  bool allows_several_processes() const override { return true; }

  std::string address() const override { return options_.address.ToString(); }
  CostSettings cost_settings() const override;
  void AddLag(const StoredPipeline& pipeline, Json& status) const override;
  Json Seek(StoredPipeline& pipeline, const SeekTarget& target) const override;
  void Drop(StoredPipeline& pipeline, bool is_forced) const override;
  bool CanReplay(const table::Table& table, const table::Advance& rewound) override;

  bool Reads(const StreamLabel& stream) const override { return options_.address.Reads(stream.name); }
  std::shared_ptr<Source> NewRereadingSource(const table::Environment& environment, const table::Positions& positions,
                                             int64_t from_ms) const override;

 protected:
  std::shared_ptr<Source> NewSource(FeedContext& context) override;

 private:
  std::shared_ptr<Source> BackfillSource(FeedContext& context, RecordRoute& route);
  bool HasReadTopics(const DestinationSet& destinations, const RecordRoute& route) const;
  void CheckOtherReaders(const std::string& pipeline, const RecordRoute& route, const table::Table& table) const;

  const KafkaSource::Options options_;
  const std::vector<Backfill> backfills_;
  const bool has_start_;
  bool has_checked_readers_ = false;
  size_t next_backfill_ = 0;        // The route to go on with, if the last attempt has finished a backfill.
  std::optional<Cluster> cluster_;  // For CanReplay.
};

}  // namespace meltrun::ingest
