#include "connectors/records/record_connector.h"

#include "decode/schemas.h"

namespace meltrun::ingest {

std::unique_ptr<Feed> RecordConnector::Open(FeedContext& context) {
  return NewFeed(context, routes_, NewSource(context));
}

std::unique_ptr<RecordFeed> RecordConnector::NewFeed(FeedContext& context, std::vector<RecordRoute> routes,
                                                     std::shared_ptr<Source> source, RecordFeed::Hooks hooks) {
  for (const auto& destination : context.destinations.all()) {
    if (const auto state = PipelineState::In(destination->table(), context.destinations.pipeline()))
      routes_.at(destination->route_index()).decode.schemas->Recall(state->schema_ids);
  }
  if (can_restart()) hooks.lost_value = &lost_value_;
  return std::make_unique<RecordFeed>(context, std::move(routes), std::move(source), std::move(hooks));
}

void RecordConnector::Describe(PipelineState& state) const {
  for (const RecordRoute& route : routes_) route.decode.schemas->Remember(state.schema_ids);
}

Connector::CostSettings RecordConnector::cost_settings() const {
  CostSettings settings;
  for (const RecordRoute& route : routes_) settings.others.push_back({route.decode.format, route.decode.write_mode});
  return settings;
}

}  // namespace meltrun::ingest
