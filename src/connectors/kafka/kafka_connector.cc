#include "connectors/kafka/kafka_connector.h"

#include <fmt/format.h>

#include "base/datetime.h"
#include "base/hash.h"
#include "connectors/files/table_source.h"
#include "table/write/key_columns.h"

namespace meltrun::ingest {
namespace {

// Whether the records of a route change rows by key.
Keyed KeyedIn(const DestinationSet& destinations, const RecordRoute& route) {
  if (route.transforms.tiles) return Keyed::kNo;
  // A raw table may be replayed into a keyed one, which then goes on from its positions.
  if (route.decode.format == InputFormat::kRaw && route.decode.key.empty()) return Keyed::kPerhaps;
  if (route.decode.write_mode == WriteMode::kAppend) return Keyed::kNo;
  if (!route.decode.key.empty()) return Keyed::kYes;
  Keyed keyed = Keyed::kPerhaps;
  for (const auto& destination : destinations.all()) {
    if (destination->route().table.text() != route.table.text() || !destination->table().exists()) continue;
    if (!table::KeyColumns(destination->table().metadata()).empty()) return Keyed::kYes;
    if (route.table.is_fixed()) keyed = Keyed::kNo;
  }
  return keyed;
}

// A hash that differs between routes that take different records. It is too short to give away a value in a condition.
std::string FilterOf(const RecordRoute& route) {
  return fmt::format("{:04x}", Hash64(Json::array({route.headers, route.transforms.where}).dump()) & 0xffff);
}

TableFacts FactsAbout(const DestinationSet& destinations, const std::vector<RecordRoute>& routes, Clock& clock) {
  TableFacts facts{.pipeline = destinations.pipeline(), .committed_ms = clock.NowMs()};
  for (const auto& destination : destinations.all()) {
    const table::Table& table = destination->table();
    if (!table.exists()) continue;
    for (const auto& [name, state] : PipelineState::AllIn(table.metadata().properties)) {
      if (const auto address = KafkaConnector::AddressIn(state)) facts.readers.try_emplace(name, *address);
    }
    if (const iceberg::Snapshot* snapshot = table.current_snapshot())
      facts.committed_ms = std::min(facts.committed_ms, snapshot->timestamp_ms);
  }
  facts.keyed = [&](const std::string& topic) {
    Keyed most = Keyed::kNo;
    for (const RecordRoute& route : routes) {
      if (route.TakesTopic(topic)) most = std::max(most, KeyedIn(destinations, route));
    }
    return most;
  };
  facts.stores_headers =
      std::ranges::any_of(routes, [](const RecordRoute& route) { return route.decode.format == InputFormat::kRaw; });
  if (std::ranges::all_of(routes, [](const RecordRoute& route) { return route.headers.empty(); })) return facts;
  facts.lacks_headers = [&](const std::string& topic, std::span<const Header> headers) {
    return std::ranges::any_of(routes, [&](const RecordRoute& route) {
      const auto is_chosen_by = [&](const Header& header) { return route.headers.contains(std::string(header.name)); };
      return !route.headers.empty() && route.TakesTopic(topic) && std::ranges::none_of(headers, is_chosen_by) &&
             KeyedIn(destinations, route) == Keyed::kYes;
    });
  };
  return facts;
}

// Adds to the error of a bad message how to get past it, since nobody can edit a message.
Error WithWaysPast(const DestinationSet& destinations, const BadRecord& bad, const Block& block) {
  Error error = bad.error;
  if (error.kind() != ErrorKind::kFailed && error.kind() != ErrorKind::kUnsafe) return error;
  if (error.kind() == ErrorKind::kFailed)
    error = error.With(Remedy::SetOption("keep such records aside and go on", "--on-error", "reject"));
  const int64_t next = block.records[bad.record].offset + 1;
  const bool has_table = std::ranges::any_of(destinations.all(), [](const auto& one) { return one->table().exists(); });
  return error.With(Remedy::Advice(
      has_table
          ? fmt::format("To skip this one: meltrun pipeline seek '{}' --topic {} --partition {} --to {} --forward-only",
                        destinations.pipeline(), block.topic, block.partition, next)
          : fmt::format("To skip this one: --start-from offsets:FILE, with {} for this partition", next)));
}

}  // namespace

std::optional<KafkaAddress> KafkaConnector::AddressIn(const PipelineState& state) {
  if (state.source_kind != "kafka") return std::nullopt;
  const Json& json = state.source;
  return KafkaAddress{
      json.at("brokers"), json.at("topics"), json.at("pattern"), {{"group.id", json.at("group")}}, "meltrun"};
}

void KafkaConnector::Describe(PipelineState& state) const {
  RecordConnector::Describe(state);
  const KafkaAddress& address = options_.address;
  state.source_kind = "kafka";
  state.source = {{"brokers", address.brokers},
                  {"topics", address.topics},
                  {"pattern", address.topic_pattern},
                  {"group", address.group()}};
  for (const RecordRoute& route : routes()) {
    state.routes.push_back(route.VoucherKey(""));
    state.filters.insert(FilterOf(route));
  }
}

Connector::CostSettings KafkaConnector::cost_settings() const {
  const KafkaAddress& address = options_.address;
  CostSettings settings{address.brokers, address.topics, TextProperty(address.settings, "client.rack"),
                        RecordConnector::cost_settings().others};
  if (!address.topic_pattern.empty()) settings.topics.push_back(address.topic_pattern);
  return settings;
}

// Each backfill is an attempt of its own, after which the pipeline restarts.
std::unique_ptr<Feed> KafkaConnector::Open(FeedContext& context) {
  DestinationSet& destinations = context.destinations;
  for (const auto& one : destinations.all()) {
    if (!has_checked_readers_ && one->table().exists())
      CheckOtherReaders(destinations.pipeline(), routes()[one->route_index()], one->table());
  }
  has_checked_readers_ = true;
  for (RecordRoute& route : routes() | std::views::drop(std::exchange(next_backfill_, 0))) {
    if (std::shared_ptr<Source> source = BackfillSource(context, route))
      return NewFeed(context, {route}, source, {.on_end = [this, next = route.index + 1] { next_backfill_ = next; }});
  }
  return NewFeed(context, routes(), NewSource(context),
                 {.add_remedies = std::bind_front(WithWaysPast, std::cref(destinations))});
}

Connector::Previews KafkaConnector::Preview(FeedContext& context) {
  for (const auto& [route, backfill] : std::views::zip(routes(), backfills_)) {
    const auto* name = std::get_if<catalog::TableName>(&backfill);
    // Loading the table throws if it does not exist.
    if (name != nullptr && !HasReadTopics(context.destinations, route))
      table::Table(context.environment, *name).metadata();
  }
  return RecordConnector::Preview(context);
}

std::shared_ptr<Source> KafkaConnector::NewSource(FeedContext& context) {
  KafkaSource::Options options = options_;
  options.follows = context.follows;
  options.starts.tables = FactsAbout(context.destinations, routes(), context.environment.clock);
  options.starts.tables.has_start = has_start_;
  return std::make_shared<KafkaSource>(context.environment, std::move(options));
}

std::shared_ptr<Source> KafkaConnector::NewRereadingSource(const table::Environment& environment,
                                                           const table::Positions& /*positions*/,
                                                           int64_t from_ms) const {
  KafkaSource::Options options = options_;
  options.starts = {.place = from_ms > 0 ? FormatInstant(from_ms) : "earliest",
                    .skips_gaps = true,
                    .notify = [](const std::string&) {},
                    .tables = {.has_start = true, .keyed = [](const std::string&) { return Keyed::kNo; }}};
  return std::make_shared<KafkaSource>(environment, std::move(options));
}

// Whether one of the route's tables has a position in the topics. Those of another owner of its columns do not count.
bool KafkaConnector::HasReadTopics(const DestinationSet& destinations, const RecordRoute& route) const {
  for (const auto& destination : destinations.all()) {
    if (destination->route_index() != route.index) continue;
    for (const auto& [key, position] : destination->positions().latest()) {
      const std::optional<TopicPartition> partition = PartitionAt(position);
      if (partition && options_.address.Reads(partition->topic) && key == route.PositionKey(StreamOfKey(key)))
        return true;
    }
  }
  return false;
}

// The source of the route's backfill, or null if it has none left to read. A backfill is done once the route's tables
// have a position in the topics, which they get only after its last row. For a backfill from a table, this also sets
// the route's starts to where that table had read the topics.
std::shared_ptr<Source> KafkaConnector::BackfillSource(FeedContext& context, RecordRoute& route) {
  const Backfill& backfill = backfills_[route.index];
  if (std::holds_alternative<std::monostate>(backfill)) return nullptr;
  const table::Environment& environment = context.environment;
  route.starts.clear();
  const bool is_done = HasReadTopics(context.destinations, route);
  if (const auto* files = std::get_if<FileSource::Options>(&backfill))
    return is_done ? nullptr : std::make_shared<FileSource>(environment, *files);
  const auto& name = std::get<catalog::TableName>(backfill);
  if (is_done && !environment.catalog.Load(name, std::nullopt)) return nullptr;

  auto source = std::make_shared<TableSource>(environment, name, /*replays=*/route.decode.format != InputFormat::kRaw);
  table::Positions known;
  for (const auto& destination : context.destinations.all()) {
    if (destination->route_index() == route.index) AddKnownPositions(*destination, known);
  }
  // Even after the backfill, some of the route's tables may have no position in some partitions.
  for (const auto& [key, position] : source->PositionsFor(known, /*may_begin=*/!is_done)) {
    const std::optional<TopicPartition> partition = PartitionAt(position);
    if (has_start_ || IsVoucherKey(key) || !partition || !options_.address.Reads(partition->topic)) continue;
    if (route.starts.try_emplace(StreamOfKey(key), position).first->second == position) continue;
    throw Error(fmt::format("the columns of {} are from different places in the topic", name.ToString()),
                "Say where to go on with --start-from.");
  }
  if (is_done) return nullptr;
  if (route.starts.empty() && !has_start_)
    throw Error::Usage(fmt::format("{} does not say how far it has read the topic", name.ToString()),
                       "Say where its rows end with --start-from, like offsets:FILE.");
  if (route.decode.key.empty() && route.decode.write_mode != WriteMode::kAppend && !route.transforms.tiles)
    route.decode.key = source->key();
  return source;
}

// Positions go by the topic and not by the pipeline's name, so a pipeline that wants other records of a topic that
// has been read into the table would miss them.
void KafkaConnector::CheckOtherReaders(const std::string& pipeline, const RecordRoute& route,
                                       const table::Table& table) const {
  const std::map<std::string, PipelineState> states = PipelineState::AllIn(table.metadata().properties);
  if (states.contains(pipeline) || route.write.is_partial) return;
  std::set<std::string> topics;
  for (const Json& position : StoredPositions(table) | std::views::values) {
    if (const auto partition = PartitionAt(position); partition && options_.address.Reads(partition->topic))
      topics.insert(partition->topic);
  }
  for (const auto& [name, state] : states) {
    const std::optional<KafkaAddress> other = AddressIn(state);
    const auto is_read = [&](const std::string& topic) { return other->Reads(topic); };
    if (!other || !other->SharesBrokerWith(options_.address) || std::ranges::none_of(topics, is_read)) continue;
    const std::string what = fmt::format("pipeline {} has read this topic into {}", name, table.name().ToString());
    if (!state.filters.empty() && !state.filters.contains(FilterOf(route))) {
      throw Error::Usage(
          what + " with another --where or --headers, so this one would miss the records that it left out",
          fmt::format("A table has one position in a topic. Give this pipeline another table, or load a "
                      "new one with a condition that takes both. To go on from there all the same, use "
                      "--name '{}'.",
                      name));
    }
    options_.starts.notify(what + ", and this one goes on from there");
  }
}

}  // namespace meltrun::ingest
