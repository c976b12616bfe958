#include "ingest/router.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "table/write/key_columns.h"

namespace meltrun::ingest {
namespace {

int64_t OffsetOf(const Json& position) { return position.is_null() ? -1 : position.at("offset").get<int64_t>(); }

}  // namespace

Router::Router(const table::Environment& environment, std::string pipeline, std::vector<Route> routes,
               table::Annotate annotate)
    : environment_(environment), pipeline_(std::move(pipeline)), annotate_(std::move(annotate)) {
  WayTables tables;
  for (Route& route : routes) {
    Way& way = ways_.emplace_back(std::move(route));
    if (way.route.table.is_fixed()) tables.emplace_back(&way, Load(way.route.table.For("")));
  }
  for (auto& found : Discover()) tables.push_back(std::move(found));
  // A table that was created after a command does not hold it, so all are asked before any route is set up.
  for (const auto& [way, table] : tables) NoteState(*table);
  for (Way& way : ways_) {
    if (state_ && state_->sample_rate && way.route.is_sampled)
      way.route.decode.selection.sample_rate = *state_->sample_rate;
  }
  for (auto& [way, table] : tables) Open(*way, std::move(table));
}

void Router::NoteState(const table::Table& table) {
  std::optional<PipelineState> state = PipelineState::In(table, pipeline_);
  if (!state) return;
  if (!state_) state_ = state;
  if (state->revision > state_->revision) std::swap(state, state_);
  state_->is_paused |= state->is_paused;
  if (!state_->sample_rate) state_->sample_rate = state->sample_rate;
}

std::unique_ptr<table::Table> Router::Load(const catalog::TableName& name) const {
  return std::make_unique<table::Table>(environment_, name, environment_.catalog.Load(name, std::nullopt));
}

Sink& Router::Open(Way& way, std::unique_ptr<table::Table> table) {
  const std::optional<PipelineState> state = PipelineState::In(*table, pipeline_);
  NoteState(*table);
  const catalog::TableName name = table->name();
  Sink& sink = *sinks_.emplace_back(std::make_unique<Sink>(way.route, std::move(table), annotate_));
  if (state && way.watched == nullptr) std::tie(way.watched, way.revision) = std::pair(&sink, state->revision);
  return *(way.sinks[name] = &sink);
}

Sink& Router::SinkNamed(Way& way, const catalog::TableName& name) {
  const auto known = way.sinks.find(name);
  if (known != way.sinks.end()) return *known->second;
  // Even if it could be read by now: the streams were resumed without its positions.
  if (const auto failure = unreadable_.find(name); failure != unreadable_.end()) throw Error(failure->second);
  return Open(way, Load(name));
}

// Another pipeline's table may match the template too, and must be left alone. Loads `table`.
bool Router::IsOwn(const catalog::TableName& name, const Route& route, std::unique_ptr<table::Table>& table) try {
  table = Load(name);
  if (PipelineState::In(*table, pipeline_)) return true;
  const std::string suffix = route.VoucherKey("");
  return std::ranges::any_of(StoredPositions(*table) | std::views::keys,
                             [&](const std::string& key) { return key.ends_with(suffix); });
} catch (const Error& error) {
  if (error.kind() == ErrorKind::kOutage || error.kind() == ErrorKind::kInternal) throw;
  unreadable_.emplace(name, error.At(name.ToString()).As(ErrorKind::kUnsafe));
  return false;
}

// The tables of templated routes that have no sink yet.
Router::WayTables Router::Discover() {
  WayTables found;
  if (std::ranges::all_of(ways_, [](const Way& way) { return way.route.table.is_fixed(); })) return found;
  for (const catalog::TableName& name : environment_.catalog.AllTables()) {
    for (Way& way : ways_) {
      if (way.route.table.is_fixed() || way.sinks.contains(name) || unreadable_.contains(name) ||
          !way.route.table.Matches(name))
        continue;
      if (std::unique_ptr<table::Table> table; IsOwn(name, way.route, table))
        found.emplace_back(&way, std::move(table));
    }
  }
  return found;
}

void Router::Refresh() {
  for (const auto& sink : sinks_) {
    sink->table().Refresh();
    sink->bookmarks().Refresh(sink->table());
    if (Rejects* rejects = sink->rejects()) {
      rejects->table().Refresh();
      rejects->bookmarks().Refresh(rejects->table());
    }
  }
  for (auto& [way, table] : Discover()) Open(*way, std::move(table));
}

bool Router::HasNewOrders() {
  for (Way& way : ways_) {
    if (way.watched == nullptr) {
      const auto exists = std::ranges::find_if(
          way.sinks, [&](const auto& one) { return PipelineState::In(one.second->table(), pipeline_).has_value(); });
      if (exists == way.sinks.end()) continue;
      std::tie(way.watched, way.revision) = std::pair(exists->second, 0);
    }
    way.watched->table().Refresh();
    const std::optional<PipelineState> state = PipelineState::In(way.watched->table(), pipeline_);
    if (!state || state->revision != way.revision) return true;
  }
  return false;
}

bool Router::Wants(std::span<const Header> headers) const {
  return std::ranges::any_of(ways_, [&](const Way& way) { return way.route.TakesHeaders(headers); });
}

table::Positions Router::Known() const {
  table::Positions known;
  for (const auto& sink : sinks_) {
    for (const auto& [key, position] : sink->bookmarks().latest()) {
      // A voucher for the very start of a stream says nothing about it.
      Json& some = known[StreamOfKey(key)];
      if (some.is_null() || (some.is_object() && some.value("offset", Json()) == 0)) some = position;
    }
  }
  for (const Way& way : ways_) known.insert_range(way.route.starts);
  return known;
}

bool Router::Knows(const std::string& stream) const {
  return std::ranges::any_of(ways_, [&](const Way& way) { return way.lanes.contains(stream); }) ||
         std::ranges::any_of(sinks_, [&](const auto& sink) {
           return sink->bookmarks().Has(stream) || (sink->rejects() && sink->rejects()->bookmarks().Has(stream));
         });
}

bool Router::Appends() const {
  return std::ranges::any_of(sinks_, [](const auto& sink) {
    const Route& route = sink->route();
    if (route.tiles || route.decode.write_mode == WriteMode::kAppend) return true;
    if (!route.decode.key.empty() || route.decode.write_mode == WriteMode::kUpsert) return false;
    return !sink->table().exists() || table::KeyColumns(sink->table().metadata()).empty();
  });
}

void Router::Forget(const std::string& stream) {
  moved_.erase(stream);
  for (Way& way : ways_) {
    way.lanes.erase(stream);
    for (const auto& sink : sinks_) {
      sink->bookmarks().Reach(way.route.VoucherKey(stream), Json());
      if (&sink->route() != &way.route) continue;
      sink->bookmarks().Reach(way.route.PositionKey(stream), Json());
      if (Rejects* rejects = sink->rejects()) rejects->bookmarks().Reach(way.route.PositionKey(stream), Json());
    }
  }
}

size_t Router::BlockBytes() const {
  int64_t tables = 0;
  for (const Way& way : ways_) tables += way.route.table.goes_by_record() ? std::ssize(way.sinks) : 0;
  return std::max<size_t>(kUsualBlockBytes, std::min({tables * 128 * kKiB, environment_.memory_bytes / 32, 24 * kMiB}));
}

Sink& Router::SinkFor(Way& way, const std::string& topic, const SourceTable& source) {
  const TableTemplate& table = way.route.table;
  // Decoding will say what is wrong with it, or reject it.
  if (source.is_malformed && !table.IsNamedBy(topic))
    return SinkNamed(way, table.For(topic.empty() ? "unknown" : topic, "unknown"));
  const catalog::TableName name = table.For(topic, source.schema, source.table);
  if (!source.table.empty()) {
    const std::string& first = way.source_tables.try_emplace(name, source.table).first->second;
    if (first != source.table && table.text().contains("{table}")) {
      throw Error(
          fmt::format(R"(the source tables "{}" and "{}" would both go to {})", first, source.table, name.ToString()),
          "Rename one of them.", ErrorKind::kUnsafe);
    }
  }
  return SinkNamed(way, name);
}

// False if it is in the route's lane already.
bool Router::Join(Way& way, const std::string& stream, Sink& sink) {
  Lane& lane = way.lanes.at(stream);
  if (lane.members.contains(&sink)) return false;
  const table::Table& table = sink.table();
  // Reading from the start would append every row again, or bring back old versions of them for a while.
  if (way.route.needs_start && way.route.starts.empty() && table.current_snapshot() != nullptr &&
      sink.bookmarks().latest().empty()) {
    throw Error::Usage(
        fmt::format("{} has been written to, and does not say how far it has read the topic", table.name().ToString()),
        "Say where to take over with --start-from: group:NAME for the consumer group of its last writer, or "
        "offsets:FILE, a time, earliest or latest.");
  }
  for (const Way& other : ways_) {
    if (&other == &way || other.route.owner != way.route.owner || !other.sinks.contains(table.name()) ||
        !other.lanes.contains(stream))
      continue;
    if (!other.lanes.at(stream).members.contains(other.sinks.at(table.name()))) continue;
    throw Error::Usage(fmt::format("two routes bring the same topic to {}", table.name().ToString()),
                       "Give one of them another table.");
  }
  return lane.members.insert(&sink).second;
}

Resumption Router::Resume(const std::string& stream, const std::string& topic) {
  for (const auto& sink : sinks_) {
    sink->bookmarks().TakeUp(stream);
    if (Rejects* rejects = sink->rejects()) rejects->bookmarks().TakeUp(stream);
  }
  Resumption from;
  for (Way& way : ways_) {
    if (!topic.empty() && !way.route.TakesTopic(topic)) continue;
    Lane& lane = way.lanes[stream] = {};
    if (const auto given = way.route.starts.find(stream); given != way.route.starts.end()) lane.start = given->second;
    const std::string key = way.route.PositionKey(stream);
    const std::string voucher = way.route.VoucherKey(stream);
    // Records that are replayed or dumped bring their topics with them.
    lane.goes_by_record = way.route.table.goes_by_record() || (!way.route.table.is_fixed() && topic.empty());
    if (!lane.goes_by_record) Join(way, stream, SinkFor(way, topic, {}));
    for (const auto& sink : sinks_) {
      const Json& vouched = sink->bookmarks().Stored(voucher);
      if (OffsetOf(vouched) > OffsetOf(lane.start)) lane.start = vouched;
      if (lane.goes_by_record && !vouched.is_null() && &sink->route() == &way.route &&
          !sink->bookmarks().Stored(key).is_null())
        lane.members.insert(sink.get());
      if (sink->rejects() && &sink->route() == &way.route)
        from.others.push_back(sink->rejects()->bookmarks().Stored(key));
    }
    if (lane.goes_by_record) from.wanted.push_back(lane.start);
    for (Sink* sink : lane.members) {
      const Json& own = sink->bookmarks().Stored(key);
      from.wanted.push_back(own.is_null() ? lane.start : own);
    }
    from.others.push_back(lane.start);
  }
  return from;
}

int64_t Router::ReachOf(const Way& way, Sink& sink, const Block& block) {
  const Json& own = sink.StoredPosition(way.route.PositionKey(block.stream));
  return block.ReachOf(own.is_null() ? way.lanes.at(block.stream).start : own);
}

Router::Shares Router::Deal(const Slice& slice) {
  Shares dealt;
  std::vector<bool> is_matched(slice.end - slice.begin);
  for (Way& way : ways_) {
    if (way.lanes.contains(slice.block->stream)) DealOne(way, slice, dealt, is_matched);
  }
  for (uint32_t record = slice.begin; const bool matched : is_matched) {
    if (!matched) dealt.unmatched.push_back(record);
    ++record;
  }
  return dealt;
}

// It names no table, so it can go only to one that its topic names. In a topic of many tables, it follows a delete.
bool Router::PlacesTombstone(Way& way, const Lane& lane, const std::string& topic) {
  if (way.route.table.IsNamedBy(topic)) {
    Sink& sink = SinkNamed(way, way.route.table.For(topic));
    if (lane.members.contains(&sink) || sink.table().exists()) return true;
  }
  if (!lane.is_flattened) return false;
  throw Error("this tombstone does not say which table its row is in",
              "Have Debezium keep its delete events, with delete.tombstone.handling.mode=rewrite.", ErrorKind::kUnsafe);
}

void Router::DealOne(Way& way, const Slice& slice, Shares& dealt, std::vector<bool>& is_matched) {
  const Block& block = *slice.block;
  const Route& route = way.route;
  Lane& lane = way.lanes.at(block.stream);
  const bool has_labels = route.decode.with_keys && !block.has_messages() && !block.rows && !block.csv;
  const bool reads_labels = has_labels && (!route.topics.empty() || !route.headers.empty() || !route.table.is_fixed());
  // Rows that have no topic and no headers, as in a backfill, are not asked for them.
  const bool is_matching = block.has_messages() || reads_labels;
  if (block.has_messages() && !route.TakesTopic(block.topic)) return;

  Unframer unframer(*route.decode.schemas, /*may_fetch=*/true);
  std::map<std::tuple<std::string, std::string, std::string, bool>, std::pair<size_t, int64_t>>
      known;  // A share and its reach.
  const auto share_for = [&](const std::string& topic, const SourceTable& source) {
    const auto [entry, is_new] = known.try_emplace({topic, source.schema, source.table, source.is_malformed});
    if (!is_new) return entry->second;
    Sink& sink = SinkFor(way, topic, source);
    const bool has_joined = Join(way, block.stream, sink);
    const Json& own = sink.StoredPosition(route.PositionKey(block.stream));
    if (has_joined && OffsetOf(own) > 0 && block.ReachOf(own) == 0) {
      throw Error(fmt::format("another pipeline has read this file into {}", sink.table().name().ToString()),
                  "Give each pipeline tables of its own.", ErrorKind::kUnsafe);
    }
    auto share = std::ranges::find(dealt.shares, &sink, &Share::sink);
    if (share == dealt.shares.end()) share = dealt.shares.insert(share, {&sink});
    return entry->second = {share - dealt.shares.begin(), ReachOf(way, sink, block)};
  };

  const bool varies = reads_labels || route.table.goes_by_record();
  std::optional<std::pair<size_t, int64_t>> target;
  DumpLabels labels;
  std::vector<Header> headers;
  const size_t end = dealt.failure ? dealt.failure->record : slice.end;
  for (auto number = static_cast<uint32_t>(slice.begin); number < end; ++number) {
    const Record& record = block.records[number];
    if (!record.is_wanted) continue;
    if (reads_labels) {
      labels = LabelsOfDump(record.value);
      headers.assign_range(labels.headers |
                           std::views::transform([](const auto& one) { return Header{one.first, one.second}; }));
      if (!route.TakesTopic(labels.topic)) continue;
    }
    if (is_matching && !route.TakesHeaders(reads_labels ? headers : record.headers)) continue;
    try {
      if (varies || !target) {
        const std::string& topic = reads_labels ? labels.topic : block.topic;
        const SourceTable source =
            route.table.goes_by_record() ? SourceTableOf(block, record, has_labels, unframer) : SourceTable();
        lane.is_flattened |= source.is_flattened;
        if (source.is_status && route.decode.format != InputFormat::kJson) continue;
        if (source.is_tombstone && !PlacesTombstone(way, lane, topic)) continue;
        target = share_for(topic, source);
      }
    } catch (const Error& error) {
      dealt.failure = {number, error.At(block.PlaceOf(number))};
      return;
    }
    is_matched[number - slice.begin] = true;
    if (record.offset >= target->second) dealt.shares[target->first].records.push_back(number);
  }
}

void Router::Reach(const Slice& slice) {
  const Block& block = *slice.block;
  for (const std::string& stream : block.forgotten_streams) Forget(stream);
  if (!block.forgotten_streams.empty()) return;
  const Json position = block.PositionAfter(slice.end);
  moved_.insert(block.stream);
  for (Way& way : ways_) {
    const auto found = way.lanes.find(block.stream);
    if (found == way.lanes.end()) continue;
    Lane& lane = found->second;
    for (Sink* sink : lane.members) {
      if (OffsetOf(position) >= ReachOf(way, *sink, block)) sink->Reach(block, position);
    }
    const int64_t reach = block.ReachOf(lane.start);
    if (OffsetOf(position) < reach) continue;
    lane.reached = position;
    const bool starts_anew = block.is_first && slice.begin == 0;
    if (!lane.settled.is_null() && !starts_anew) continue;
    const auto first = std::ranges::lower_bound(block.records, reach, {}, &Record::offset);
    lane.settled = block.PositionAfter(std::min<size_t>(first - block.records.begin(), slice.end));
  }
}

std::set<std::string> Router::NewStreamsOf(Sink& sink) {
  const Bookmarks& bookmarks = sink.bookmarks();
  std::set<std::string> streams;
  for (const std::string& key : bookmarks.reached() | std::views::keys) {
    if (IsVoucherKey(key) || !sink.can_commit()) continue;
    const std::string stream = StreamOfKey(key);
    const bool lacks_voucher =
        sink.route().table.goes_by_record() && bookmarks.Stored(sink.route().VoucherKey(stream)).is_null();
    if (lacks_voucher || bookmarks.Stored(key).is_null()) streams.insert(stream);
  }
  return streams;
}

// Returns whether any route needs a voucher. Unless the stream `is_settled`, some newcomer has yet to commit.
bool Router::Vouch(Sink& sink, const std::string& stream, bool is_settled) {
  bool is_needed = false;
  for (const Way& way : ways_) {
    const auto found = way.lanes.find(stream);
    if (found == way.lanes.end()) continue;
    const Lane& lane = found->second;
    const auto holds_place = [&](Sink* member) {
      return member == &sink || !member->bookmarks().Stored(way.route.PositionKey(stream)).is_null();
    };
    const Json& vouched = lane.reached.is_null() ? lane.start : is_settled ? lane.reached : lane.settled;
    if (!lane.goes_by_record && std::ranges::all_of(lane.members, holds_place)) {
      sink.bookmarks().Reach(way.route.VoucherKey(stream), Json());
    } else if (!vouched.is_null()) {
      sink.bookmarks().Reach(way.route.VoucherKey(stream), vouched);
      is_needed = true;
    }
  }
  return is_needed;
}

void Router::CommitInOrder(const std::vector<Sink*>& sinks,
                           const std::function<void(const std::vector<Sink*>&, bool is_last)>& commit) {
  std::map<std::string, std::vector<Sink*>> newcomers_in;
  std::vector<Sink*> first;
  std::vector<Sink*> second;
  for (Sink* sink : sinks) {
    const std::set<std::string> streams = NewStreamsOf(*sink);
    for (const std::string& stream : streams) newcomers_in[stream].push_back(sink);
    (streams.empty() ? second : first).push_back(sink);
  }
  const auto streams_of = [](Sink* sink) {
    return std::set(std::from_range,
                    sink->bookmarks().reached() | std::views::keys | std::views::transform(StreamOfKey));
  };
  for (Sink* sink : first) {
    for (const std::string& stream : streams_of(sink)) {
      const std::vector<Sink*>& newcomers = newcomers_in[stream];
      Vouch(*sink, stream, /*is_settled=*/newcomers.empty() || newcomers == std::vector{sink});
    }
  }
  commit(first, /*is_last=*/false);
  for (Sink* sink : second) {
    for (const std::string& stream : streams_of(sink)) {
      Vouch(*sink, stream, /*is_settled=*/true);
      newcomers_in.erase(stream);
    }
  }
  // Where only newcomers have vouched, and for an earlier place, one of them commits again.
  for (const auto& [stream, newcomers] : newcomers_in) {
    if (newcomers.size() < 2) continue;
    if (Vouch(*newcomers[0], stream, /*is_settled=*/true) && !std::ranges::contains(second, newcomers[0]))
      second.push_back(newcomers[0]);
  }
  commit(second, /*is_last=*/true);
}

table::Positions Router::Settle() {
  table::Positions least;
  for (const std::string& stream : std::exchange(moved_, {})) {
    for (Way& way : ways_) {
      const auto found = way.lanes.find(stream);
      if (found == way.lanes.end() || found->second.reached.is_null()) continue;
      Lane& lane = found->second;
      Json& lowest = least.try_emplace(stream, lane.settled = lane.reached).first->second;
      for (Sink* sink : lane.members) {
        const Json& own = sink->bookmarks().Stored(way.route.PositionKey(stream));
        if (own.is_null() || OffsetOf(own) >= OffsetOf(lane.reached)) continue;
        moved_.insert(stream);  // It has yet to catch up.
        if (OffsetOf(own) < OffsetOf(lowest)) lowest = own;
      }
    }
  }
  return least;
}

}  // namespace meltrun::ingest
