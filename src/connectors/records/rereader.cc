#include "connectors/records/rereader.h"

namespace meltrun::ingest {
namespace {

Destination& OpenInDryRun(DestinationSet& destinations, const catalog::TableName& name) {
  destinations.StartDryRun();
  return destinations.Open(0, name);
}

TableDecoder& DecoderOf(const Router& router, const Destination& destination) {
  return **std::ranges::find_if(router.tables(), [&](const auto& one) { return &one->destination() == &destination; });
}

}  // namespace

RecordRoute ForReplay(RecordRoute route) {
  route.index = 0;
  route.rejects = false;
  route.needs_start = false;
  route.options = nullptr;
  route.decode.notify = nullptr;
  return route;
}

Rereader::Rereader(const table::Environment& environment, const std::string& pipeline, const RecordConnector& connector,
                   RecordRoute route, const catalog::TableName& table)
    : connector_(connector),
      route_(ForReplay(std::move(route))),
      destinations_(environment, pipeline, {route_}),
      destination_(OpenInDryRun(destinations_, table)),
      router_(environment, destinations_, {route_}, Router::Selection::kHad),
      decoder_(DecoderOf(router_, destination_)) {
  for (const auto& [key, position] : destination_.positions().latest()) {
    if (const std::string stream = StreamOfKey(key); key == route_.PositionKey(stream)) positions_[stream] = position;
  }
}

// A source that knows of positions in its topics would not start at a time.
table::Positions Rereader::Known() const {
  table::Positions known = positions_;
  for (Json& position : known | std::views::values) position.erase("topic");
  return known;
}

Resumption Rereader::Resume(const std::string& stream, const std::string& topic) {
  Resumption from = router_.Resume(stream, topic);
  const auto own = positions_.find(stream);
  if (from.wanted.empty() || own == positions_.end() || !request_.wants(StreamLabel::Of(stream, own->second)))
    return {};
  if (!topic.empty()) intact_.insert(stream);
  from.others.append_range(from.wanted);
  from.others.push_back(own->second);
  from.wanted = {request_.starts.contains(stream) ? request_.starts.at(stream) : Json()};
  return from;
}

std::set<std::string> Rereader::Read(Request request) {
  request_ = std::move(request);
  table::Positions wanted = positions_;
  std::erase_if(wanted, [&](const auto& one) { return !request_.wants(StreamLabel::Of(one.first, one.second)); });
  if (wanted.empty()) return {};
  const std::shared_ptr<Source> source = connector_.NewRereadingSource(table().environment(), wanted, request_.from_ms);
  source->Open(*this);
  while (!source->ended()) {
    if (source->awaits_commit()) source->Acknowledge({}, /*is_drained=*/true);
    const std::shared_ptr<const Block> block = source->Next(Millis(200));
    if (!block || !wanted.contains(block->stream)) continue;
    if (block->ReachOf(wanted.at(block->stream)) == OffsetOf(wanted.at(block->stream))) intact_.insert(block->stream);
    for (Slice rest{block, 0, block->records.size()}; rest.begin < rest.end;) {
      const Router::Dispatched dispatched = router_.Dispatch(rest);
      const auto share = std::ranges::find(dispatched.shares, &decoder_, &Router::Share::table);
      if (share != dispatched.shares.end() && !request_.visit(*block, share->records)) return intact_;
      rest.begin = dispatched.failure ? dispatched.failure->record + 1 : rest.end;
    }
  }
  return intact_;
}

std::expected<std::vector<table::ChangeBatch>, Error> Rereader::Decode(const Block& block,
                                                                       std::span<const uint32_t> records) {
  TableDecoder::Plan plan = decoder_.Prepare(block, records, decoder_.LayoutFor(block), std::nullopt);
  if (plan.failure) return std::unexpected(plan.failure->error);
  std::vector<table::ChangeBatch> changes;
  TableDecoder::Plan layouts;
  for (auto& step : plan.steps) {
    if (auto* decoded = std::get_if<Decoded>(&step)) {
      changes.push_back(std::move(decoded->changes));
    } else {
      layouts.steps.push_back(std::move(step));
    }
  }
  Report counts;
  if (const auto refused = decoder_.Apply(block, std::move(layouts), counts)) return std::unexpected(refused->error);
  return changes;
}

}  // namespace meltrun::ingest
