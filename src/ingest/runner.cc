#include "ingest/runner.h"

#include <absl/cleanup/cleanup.h>
#include <fmt/format.h>

#include "base/hash.h"
#include "base/meter.h"
#include "base/redaction.h"
#include "base/sleep.h"
#include "ingest/source/table_source.h"
#include "table/commit/commit.h"

namespace meltrun::ingest {
namespace {

// Another stream may have written the same tables.
bool HasReadTopics(const Router& router, const KafkaAddress& address) {
  for (const auto& sink : router.sinks()) {
    for (const auto& [key, position] : sink->bookmarks().latest()) {
      const std::optional<Partition> partition = PartitionAt(position);
      if (partition && address.Reads(partition->topic) && key == sink->route().PositionKey(StreamOfKey(key)))
        return true;
    }
  }
  return false;
}

Keyed KeyedIn(const Router& router, const Route& route) {
  if (route.tiles) return Keyed::kNo;
  // A raw table may be replayed into a keyed one, which then goes on from its positions.
  if (route.decode.format == InputFormat::kRaw && route.decode.key.empty()) return Keyed::kPerhaps;
  if (route.decode.write_mode == WriteMode::kAppend) return Keyed::kNo;
  if (!route.decode.key.empty()) return Keyed::kYes;
  Keyed keyed = Keyed::kPerhaps;
  for (const auto& sink : router.sinks()) {
    if (sink->route().table.text() != route.table.text() || !sink->table().exists()) continue;
    if (!table::KeyColumns(sink->table().metadata()).empty()) return Keyed::kYes;
    if (route.table.is_fixed()) keyed = Keyed::kNo;
  }
  return keyed;
}

// Differs between routes that take different records. It is too short to give away a value in their conditions.
std::string FilterOf(const Route& route) {
  return fmt::format("{:04x}", Hash64(Json::array({route.headers, route.decode.selection.where}).dump()) & 0xffff);
}

}  // namespace

Runner::Runner(const table::Environment& environment, PipelineDefinition definition)
    : environment_(environment), definition_(std::move(definition)) {
  if (const auto* options = std::get_if<postgres::Mirror::Options>(&definition_.source))
    mirror_ = std::make_unique<postgres::Mirror>(environment, *options);
  // What a pipe has given cannot be read again, so such a pipeline never starts over.
  definition_.options.takes_orders = definition_.follows && !has_pipe();
  definition_.options.on_commit = [this, tell = definition_.options.on_commit](const table::Table& table) {
    is_registered_ |= PipelineState::In(table, definition_.name).has_value();
    snapshots_[table.name()] = table.current_snapshot() ? std::optional(table.current_snapshot()->id) : std::nullopt;
    if (tell) tell(table);
  };
}

void Runner::Describe(PipelineState& state) const {
  state.kafka = kafka() ? std::optional(kafka()->address) : std::nullopt;
  state.is_service = definition_.is_service;
  state.has_failed = false;
  state.routes.clear();
  state.filters.clear();
  for (const Route& route : definition_.routes) {
    state.routes.push_back(route.VoucherKey(""));
    state.filters.insert(FilterOf(route));
    route.decode.schemas->Remember(state.schema_ids);
  }
}

std::unique_ptr<Router> Runner::OpenRouter(std::vector<Route> routes) {
  auto router =
      std::make_unique<Router>(environment_, definition_.name, std::move(routes), [this](Properties& properties) {
        const bool is_new = !PipelineState::AllIn(properties).contains(definition_.name);
        PipelineState::Edit(properties, definition_.name, [&](PipelineState& state) {
          if (is_new) state.sample_rate = sample_rate_;
          Describe(state);
          // Not with a failure, which may be that of a wrong address.
          state.postgres = mirror_ ? mirror_->address() : std::nullopt;
        });
      });
  sample_rate_ = router->state().value_or(PipelineState()).sample_rate;
  for (const auto& sink : router->sinks()) {
    if (const auto state = PipelineState::In(sink->table(), definition_.name))
      sink->route().decode.schemas->Recall(state->schema_ids);
  }
  return router;
}

TableFacts Runner::FactsOf(const Router& router) const {
  TableFacts facts{
      .pipeline = definition_.name, .has_start = definition_.has_start, .committed_ms = environment_.clock.NowMs()};
  for (const auto& sink : router.sinks()) {
    const table::Table& table = sink->table();
    if (!table.exists()) continue;
    for (const auto& [name, state] : PipelineState::AllIn(table.metadata().properties)) {
      if (state.kafka) facts.readers.try_emplace(name, *state.kafka);
    }
    if (const iceberg::Snapshot* snapshot = table.current_snapshot())
      facts.committed_ms = std::min(facts.committed_ms, snapshot->timestamp_ms);
  }
  const std::vector<Route>& routes = definition_.routes;
  facts.keyed = [&](const std::string& topic) {
    Keyed most = Keyed::kNo;
    for (const Route& route : routes) {
      if (route.TakesTopic(topic)) most = std::max(most, KeyedIn(router, route));
    }
    return most;
  };
  facts.stores_headers =
      std::ranges::any_of(routes, [](const Route& route) { return route.decode.format == InputFormat::kRaw; });
  if (std::ranges::all_of(routes, [](const Route& route) { return route.headers.empty(); })) return facts;
  facts.lacks_headers = [&](const std::string& topic, std::span<const Header> headers) {
    return std::ranges::any_of(routes, [&](const Route& route) {
      const auto is_chosen_by = [&](const Header& header) { return route.headers.contains(std::string(header.name)); };
      return !route.headers.empty() && route.TakesTopic(topic) && std::ranges::none_of(headers, is_chosen_by) &&
             KeyedIn(router, route) == Keyed::kYes;
    });
  };
  return facts;
}

std::unique_ptr<Source> Runner::NewSource(const Router& router, bool follows) const {
  if (const KafkaSource::Options* given = kafka()) {
    KafkaSource::Options options = *given;
    options.follows = follows;
    options.starts.tables = FactsOf(router);
    return std::make_unique<KafkaSource>(environment_, std::move(options));
  }
  FileSource::Options options = std::get<FileSource::Options>(definition_.source);
  options.follows = follows;
  return std::make_unique<FileSource>(environment_, std::move(options));
}

void Runner::Run() {
  const Charging charging({Account::kPipeline, definition_.name});
  constexpr Millis kPauseMin(200);
  constexpr Millis kPauseMax(30'000);
  const std::stop_token& stop = definition_.options.stop;
  for (Millis pause = kPauseMin; !stop.stop_requested();) {
    const int64_t commits = report_.commits;
    try {
      if (RunOnce()) return;
    } catch (const Error& error) {
      if (IsWorthLocating(error)) continue;
      definition_.options.lost.reset();
      const bool is_final = !IsWorthRepeating(error);
      if (error.kind() != ErrorKind::kOvertaken && error.kind() != ErrorKind::kUsage) RecordFailure(error, is_final);
      if (is_final) throw;
      pause = report_.commits > commits ? kPauseMin : std::min(2 * pause, kPauseMax);
      definition_.complain(Error(error.what(), "Starting again from what the tables hold."));
      SleepUnlessStopped(stop, pause);
    }
  }
}

// Only a commit finds that a value is lost. Reading again, it can stop at the record with all before it committed.
bool Runner::IsWorthLocating(const Error& error) {
  const auto* lost = dynamic_cast<const table::LostValue*>(&error);
  std::optional<table::LostValue>& known = definition_.options.lost;
  if (lost == nullptr || has_pipe() || (known && known->stream == lost->stream && known->offset <= lost->offset))
    return false;
  known = *lost;
  return true;
}

bool Runner::has_pipe() const {
  const auto* files = std::get_if<FileSource::Options>(&definition_.source);
  return files != nullptr && files->has_pipe();
}

bool Runner::IsWorthRepeating(const Error& error) const {
  if (error.kind() == ErrorKind::kOutage || error.kind() == ErrorKind::kUncertain)
    return definition_.options.takes_orders;
  if (error.kind() != ErrorKind::kOvertaken || !definition_.options.takes_orders) return false;
  if (kafka() || mirror_) return true;
  // Files are not shared out among processes, so unless a command did it, another process is reading them too.
  return HasBeenOrdered(Router(environment_, definition_.name, definition_.routes));
}

// Since it last started.
bool Runner::HasBeenOrdered(const Router& router) const {
  const std::optional<PipelineState> state = router.state();
  return state ? state->revision != revision_ : is_registered_;
}

// False if it is to start again.
bool Runner::RunOnce() {
  const std::stop_token& stop = definition_.options.stop;
  std::unique_ptr<Router> router = OpenRouter(definition_.routes);
  const std::optional<PipelineState> state = router->state();
  if (is_registered_ && !state) {
    definition_.notify(fmt::format("pipeline {} has been dropped", definition_.name));
    return true;
  }
  is_registered_ = state.has_value();
  revision_ = state ? state->revision : 0;
  for (const auto& sink : router->sinks()) {
    if (!sink->table().exists() || has_opened_) continue;
    definition_.on_open(sink->route(), sink->table());
    CheckOtherReaders(sink->route(), sink->table());
    definition_.options.on_commit(sink->table());
  }
  has_opened_ = true;
  if (state && state->is_paused) {
    definition_.notify(
        fmt::format("pipeline {0} is paused; to go on: meltrun pipeline resume '{0}'", definition_.name));
    return !definition_.follows || !AwaitOrders(*router, stop);
  }

  if (mirror_) return mirror_->Run(*router, definition_.follows, definition_.options, report_);
  for (size_t route = 0; route < definition_.backfills.size(); ++route) {
    if (definition_.backfills[route].index() == 0) continue;
    if (!FillBack(route)) return false;
    router = OpenRouter(definition_.routes);
    if (definition_.options.takes_orders && HasBeenOrdered(*router)) return false;
  }
  const std::unique_ptr<Source> source = NewSource(*router, definition_.follows);
  Drive(*source, *router);
  return source->ended();
}

void Runner::Drive(Source& source, Router& router) {
  source_ = &source;
  const absl::Cleanup forget = [&] { source_ = nullptr; };
  source.Open(router);
  RunPipeline(source, router, environment_, definition_.options, report_);
}

bool Runner::AwaitOrders(Router& router, const std::stop_token& stop) const {
  while (SleepUnlessStopped(stop, OrderInterval(definition_.options.freshness))) {
    if (router.HasNewOrders()) return true;
  }
  return false;
}

bool Runner::AwaitResumption(const std::stop_token& stop) try {
  if (!definition_.options.takes_orders) return false;
  const std::unique_ptr<Router> router = OpenRouter(definition_.routes);
  // Its orders have gone with its tables, and nobody has dropped the pipeline.
  const auto exists = [&](const catalog::TableName& name) { return environment_.catalog.Load(name, {}).has_value(); };
  if (is_registered_ && std::ranges::none_of(snapshots_ | std::views::keys, exists)) return false;
  return HasBeenOrdered(*router) || AwaitOrders(*router, stop);
} catch (const Error&) {
  return false;
}

// It is done once the route's tables have a position in the topic, which they get only after its last row.
// False if it was interrupted.
bool Runner::FillBack(size_t route) {
  const PipelineDefinition::Backfill& backfill = definition_.backfills[route];
  Route& own = definition_.routes[route];
  own.starts.clear();
  std::unique_ptr<Router> router = OpenRouter({own});
  const bool is_done = HasReadTopics(*router, kafka()->address);
  if (const auto* files = std::get_if<FileSource::Options>(&backfill)) {
    FileSource source(environment_, *files);
    if (!is_done) Drive(source, *router);
    return is_done || source.ended();
  }
  const auto& name = std::get<catalog::TableName>(backfill);
  if (is_done && !environment_.catalog.Load(name, std::nullopt)) return true;
  TableSource source(environment_, name, /*replays=*/own.decode.format != InputFormat::kRaw);
  // Some of its tables or partitions may still have no position.
  const table::Positions positions = source.PositionsFor(router->Known(), /*may_begin=*/!is_done);
  for (const auto& [key, position] : positions) {
    const std::optional<Partition> partition = PartitionAt(position);
    if (definition_.has_start || IsVoucherKey(key) || !partition || !kafka()->address.Reads(partition->topic)) continue;
    if (own.starts.try_emplace(StreamOfKey(key), position).first->second == position) continue;
    throw Error(fmt::format("the columns of {} are from different places in the topic", name.ToString()),
                "Say where to go on with --start-from.");
  }
  if (is_done) return true;
  if (own.starts.empty() && !definition_.has_start)
    throw Error::Usage(fmt::format("{} does not say how far it has read the topic", name.ToString()),
                       "Say where its rows end with --start-from, like offsets:FILE.");
  if (own.decode.key.empty() && own.decode.write_mode != WriteMode::kAppend && !own.tiles)
    own.decode.key = source.key();
  router = OpenRouter({own});
  Drive(source, *router);
  return source.ended();
}

// Positions go by the topic and not by the pipeline's name, so one that wants other records of it would miss them.
void Runner::CheckOtherReaders(const Route& route, const table::Table& table) const {
  const std::map<std::string, PipelineState> states = PipelineState::AllIn(table.metadata().properties);
  if (!kafka() || states.contains(definition_.name) || route.write.is_partial) return;
  std::set<std::string> topics;
  for (const Json& position : StoredPositions(table) | std::views::values) {
    if (const auto partition = PartitionAt(position); partition && kafka()->address.Reads(partition->topic))
      topics.insert(partition->topic);
  }
  for (const auto& [name, state] : states) {
    const auto is_read = [&](const std::string& topic) { return state.kafka && state.kafka->Reads(topic); };
    if (!state.kafka || !state.kafka->SharesBrokerWith(kafka()->address) || std::ranges::none_of(topics, is_read))
      continue;
    const std::string what = fmt::format("pipeline {} has read this topic into {}", name, table.name().ToString());
    if (!state.filters.empty() && !state.filters.contains(FilterOf(route))) {
      throw Error::Usage(
          what + " with another --where or --headers, so this one would miss the records that it left out",
          fmt::format("A table has one position in a topic. Give this pipeline another table, or load a "
                      "new one with a condition that takes both. To go on from there all the same, use "
                      "--name '{}'.",
                      name));
    }
    definition_.notify(what + ", and this one goes on from there");
  }
}

void Runner::RecordFailure(const Error& error, bool is_final) {
  constexpr size_t kLengthMax = 1000;
  try {
    for (const catalog::TableName& name : snapshots_ | std::views::keys) {
      table::Table table(environment_, name);
      const std::optional<PipelineState> before = PipelineState::In(table, definition_.name);
      if (!before) continue;
      const std::string message = WithoutValues(error).substr(0, kLengthMax);
      table::Commit(table, [&]() -> std::optional<table::Change> {
        if (!PipelineState::In(table, definition_.name) ||
            (before->has_failed == is_final && before->last_error == message))
          return std::nullopt;
        table::Change change{.metadata = table.metadata()};
        PipelineState::Edit(change.metadata.properties, definition_.name, [&](PipelineState& state) {
          Describe(state);
          state.last_error = message;
          state.last_error_ms = environment_.clock.NowMs();
          state.has_failed = is_final;
        });
        return change;
      });
      return;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the catalog may be what has failed.
  }
}

std::vector<Runner::Previewed> Runner::Preview() {
  const std::unique_ptr<Router> router = OpenRouter(definition_.routes);
  std::vector<Previewed> tables;
  const auto add = [&](Sink& sink, const iceberg::Type& row) {
    const Previewed& one = tables.emplace_back(sink.table().name(), sink.table().exists(), row);
    if (one.exists) definition_.on_open(sink.route(), sink.table());
    if (!one.exists && !row.fields.empty()) iceberg::ParsePartitionSpec(sink.route().write.new_table.partition_by, row);
  };
  if (mirror_) {
    for (const auto& [name, pairing] : mirror_->Preview(*router)) add(router->SinkOf(pairing.route, name), pairing.row);
    return tables;
  }
  for (const PipelineDefinition::Backfill& backfill : definition_.backfills) {
    if (const auto* name = std::get_if<catalog::TableName>(&backfill);
        name && !HasReadTopics(*router, kafka()->address))
      table::Table(environment_, *name).metadata();
  }
  const std::unique_ptr<Source> source = NewSource(*router, /*follows=*/false);
  source->Open(*router);
  std::map<const Sink*, iceberg::Type> columns = PreviewColumns(*source, *router);
  for (const auto& sink : router->sinks()) add(*sink, columns[sink.get()]);
  return tables;
}

}  // namespace meltrun::ingest
