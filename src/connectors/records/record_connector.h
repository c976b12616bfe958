#pragma once

#include "connectors/records/record_feed.h"

namespace meltrun::ingest {

// The base of the connectors whose source gives undecoded records. A subclass only has to make the Source: formats,
// routing and rejects come with the RecordFeed that this opens.
class RecordConnector : public Connector {
 public:
  // `routes` has one for each of the pipeline's routes. A connector that only answers commands needs none.
  explicit RecordConnector(std::vector<RecordRoute> routes) : routes_(std::move(routes)) {}

  std::unique_ptr<Feed> Open(FeedContext& context) override;
  Previews Preview(FeedContext& context) override { return NewFeed(context, routes_, NewSource(context))->Preview(); }
  void Describe(PipelineState& state) const override;
  CostSettings cost_settings() const override;

 protected:
  // The source for one attempt, not open yet.
  virtual std::shared_ptr<Source> NewSource(FeedContext& context) = 0;

  std::unique_ptr<RecordFeed> NewFeed(FeedContext& context, std::vector<RecordRoute> routes,
                                      std::shared_ptr<Source> source, RecordFeed::Hooks hooks = {});
  std::vector<RecordRoute>& routes() { return routes_; }
  const std::vector<RecordRoute>& routes() const { return routes_; }

 private:
  std::vector<RecordRoute> routes_;
  std::optional<table::LostValue> lost_value_;
};

}  // namespace meltrun::ingest
