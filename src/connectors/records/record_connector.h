#pragma once

#include "connectors/records/record_feed.h"
#include "connectors/records/reject_table.h"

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

  const std::vector<RecordRoute>& routes() const { return routes_; }
  // Whether the pipeline reads the stream that its rejects call by this label.
  virtual bool Reads(const StreamLabel& stream) const = 0;
  // A source, not open yet, that reads again the streams in which a table has these `positions`. It ends at their
  // present ends, skips what is gone, and leaves no trace. It may leave out messages from before `from_ms`.
  virtual std::shared_ptr<Source> NewRereadingSource(const table::Environment& environment,
                                                     const table::Positions& positions, int64_t from_ms) const = 0;

 protected:
  // The source for one attempt, not open yet.
  virtual std::shared_ptr<Source> NewSource(FeedContext& context) = 0;

  std::unique_ptr<RecordFeed> NewFeed(FeedContext& context, std::vector<RecordRoute> routes,
                                      std::shared_ptr<Source> source, RecordFeed::Hooks hooks = {});
  std::vector<RecordRoute>& routes() { return routes_; }

 private:
  std::vector<RecordRoute> routes_;
  std::optional<table::LostValue> lost_value_;
};

}  // namespace meltrun::ingest
