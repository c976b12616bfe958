#include "connectors/records/router.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "table/write/key_columns.h"

namespace meltrun::ingest {
namespace {

// The trackers of a table's own positions, and of those of its rejects.
std::vector<PositionTracker*> TrackersOf(const TableDecoder& table) {
  std::vector trackers = {&table.destination().positions()};
  if (table.rejects() != nullptr) trackers.push_back(&table.rejects()->destination().positions());
  return trackers;
}

}  // namespace

void AddKnownPositions(Destination& destination, table::Positions& known) {
  for (const auto& [key, position] : destination.positions().latest()) {
    // A voucher for the very start of a stream says nothing about the stream.
    Json& some = known[StreamOfKey(key)];
    if (some.is_null() || (some.is_object() && some.value("offset", Json()) == 0)) some = position;
  }
}

Router::Router(const table::Environment& environment, DestinationSet& destinations, std::vector<RecordRoute> routes,
               Selection selection)
    : environment_(environment), destinations_(destinations), selection_(selection) {
  for (RecordRoute& route : routes) routes_.emplace_back(std::move(route));
  AddOpenDestinations();
}

void Router::AddOpenDestinations() {
  for (const auto& destination : destinations_.all()) {
    for (RouteState& state : routes_) {
      if (state.route.index == destination->route_index()) TableNamed(state, destination->name());
    }
  }
}

TableDecoder& Router::TableNamed(RouteState& state, const catalog::TableName& name) {
  if (const auto known = state.tables.find(name); known != state.tables.end()) return *known->second;
  Destination& destination = destinations_.Open(state.route.index, name);
  tables_.push_back(std::make_unique<TableDecoder>(destinations_, destination, state.route));
  return *(state.tables[name] = tables_.back().get());
}

void Router::Refresh() {
  destinations_.Refresh();
  AddOpenDestinations();
}

bool Router::Wants(std::span<const Header> headers) const {
  return std::ranges::any_of(routes_, [&](const RouteState& state) { return state.route.TakesHeaders(headers); });
}

table::Positions Router::Known() const {
  table::Positions known;
  for (const auto& table : tables_) AddKnownPositions(table->destination(), known);
  for (const RouteState& state : routes_) known.insert_range(state.route.starts);
  return known;
}

bool Router::Knows(const std::string& stream) const {
  return std::ranges::any_of(routes_, [&](const RouteState& state) { return state.cursors.contains(stream); }) ||
         std::ranges::any_of(tables_, [&](const auto& table) {
           return std::ranges::any_of(TrackersOf(*table), [&](PositionTracker* one) { return one->Has(stream); });
         });
}

bool Router::Appends() const {
  return std::ranges::any_of(tables_, [](const auto& table) {
    const RecordRoute& route = table->route();
    if (route.transforms.tiles || route.decode.write_mode == WriteMode::kAppend) return true;
    if (!route.decode.key.empty() || route.decode.write_mode == WriteMode::kUpsert) return false;
    return !table->destination().table().exists() || table::KeyColumns(table->destination().table().metadata()).empty();
  });
}

void Router::Forget(const std::string& stream) {
  advanced_streams_.erase(stream);
  for (RouteState& state : routes_) {
    state.cursors.erase(stream);
    for (const auto& table : tables_) {
      table->destination().positions().Advance(state.route.VoucherKey(stream), Json());
      if (&table->route() != &state.route) continue;
      for (PositionTracker* tracker : TrackersOf(*table)) tracker->Advance(state.route.PositionKey(stream), Json());
    }
  }
}

size_t Router::BlockBytes() const {
  int64_t count = 0;
  for (const RouteState& state : routes_) count += state.route.table.varies_by_record() ? std::ssize(state.tables) : 0;
  return std::max<size_t>(kUsualBlockBytes, std::min({count * 128 * kKiB, environment_.memory_bytes / 32, 24 * kMiB}));
}

TableDecoder& Router::TableFor(RouteState& state, const std::string& topic, const SourceTable& source) {
  const TableTemplate& names = state.route.table;
  // Decoding will say what is wrong with it, or reject it.
  if (source.is_malformed && !names.IsNamedBy(topic))
    return TableNamed(state, names.For(topic.empty() ? "unknown" : topic, "unknown"));
  const catalog::TableName name = names.For(topic, source.schema, source.table);
  if (!source.table.empty()) {
    const std::string& first = state.source_tables.try_emplace(name, source.table).first->second;
    if (first != source.table && names.text().contains("{table}")) {
      throw Error(
          fmt::format(R"(the source tables "{}" and "{}" would both go to {})", first, source.table, name.ToString()),
          "Rename one of them.", ErrorKind::kUnsafe);
    }
  }
  return TableNamed(state, name);
}

// Makes the table a member of the route's cursor in the stream. Returns false if it is one already.
bool Router::Join(RouteState& state, const std::string& stream, TableDecoder& table) {
  StreamCursor& cursor = state.cursors.at(stream);
  if (cursor.members.contains(&table)) return false;
  const table::Table& stored = table.destination().table();
  // Reading from the start would append every row again, or bring back old versions of them for a while.
  if (state.route.needs_start && state.route.starts.empty() && stored.current_snapshot() != nullptr &&
      table.destination().positions().latest().empty()) {
    throw Error::Usage(
        fmt::format("{} has been written to, and does not say how far it has read the topic", stored.name().ToString()),
        "Say where to take over with --start-from: group:NAME for the consumer group of its last writer, or "
        "offsets:FILE, a time, earliest or latest.");
  }
  for (const RouteState& other : routes_) {
    if (&other == &state || other.route.owner != state.route.owner || !other.tables.contains(stored.name()) ||
        !other.cursors.contains(stream))
      continue;
    if (!other.cursors.at(stream).members.contains(other.tables.at(stored.name()))) continue;
    throw Error::Usage(fmt::format("two routes bring the same topic to {}", stored.name().ToString()),
                       "Give one of them another table.");
  }
  return cursor.members.insert(&table).second;
}

Resumption Router::Resume(const std::string& stream, const std::string& topic) {
  for (const auto& table : tables_) {
    for (PositionTracker* tracker : TrackersOf(*table)) tracker->StartStream(stream);
  }
  Resumption from;
  for (RouteState& state : routes_) {
    if (!topic.empty() && !state.route.TakesTopic(topic)) continue;
    StreamCursor& cursor = state.cursors[stream] = {};
    if (const auto given = state.route.starts.find(stream); given != state.route.starts.end())
      cursor.start = given->second;
    const std::string key = state.route.PositionKey(stream);
    const std::string voucher = state.route.VoucherKey(stream);
    // Records that are replayed or dumped bring their topics with them.
    cursor.varies_by_record = state.route.table.varies_by_record() || (!state.route.table.is_fixed() && topic.empty());
    if (!cursor.varies_by_record) Join(state, stream, TableFor(state, topic, {}));
    for (const auto& table : tables_) {
      const Json& vouched = table->destination().positions().Stored(voucher);
      if (OffsetOf(vouched) > OffsetOf(cursor.start)) cursor.start = vouched;
      if (cursor.varies_by_record && !vouched.is_null() && &table->route() == &state.route &&
          !table->destination().positions().Stored(key).is_null())
        cursor.members.insert(table.get());
      if (table->rejects() && &table->route() == &state.route)
        from.others.push_back(table->rejects()->destination().positions().Stored(key));
    }
    if (cursor.varies_by_record) from.wanted.push_back(cursor.start);
    for (TableDecoder* table : cursor.members) {
      const Json& own = table->destination().positions().Stored(key);
      from.wanted.push_back(own.is_null() ? cursor.start : own);
    }
    from.others.push_back(cursor.start);
  }
  return from;
}

int64_t Router::FirstWantedOffset(const RouteState& state, const TableDecoder& table, const Block& block) {
  const Json& own = table.destination().StoredPosition(state.route.PositionKey(block.stream));
  return block.ReachOf(own.is_null() ? state.cursors.at(block.stream).start : own);
}

Router::Dispatched Router::Dispatch(const Slice& slice) {
  Dispatched dispatched;
  std::vector<bool> is_matched(slice.end - slice.begin);
  for (RouteState& state : routes_) {
    if (state.cursors.contains(slice.block->stream)) DispatchForRoute(state, slice, dispatched, is_matched);
  }
  for (uint32_t record = slice.begin; const bool matched : is_matched) {
    if (!matched) dispatched.unmatched.push_back(record);
    ++record;
  }
  return dispatched;
}

// A tombstone names no table, so it can go only to one that its topic names. In a topic of many tables, it follows a
// delete event, and so is not needed.
bool Router::HasTableForTombstone(RouteState& state, const StreamCursor& cursor, const std::string& topic) {
  if (state.route.table.IsNamedBy(topic)) {
    TableDecoder& table = TableNamed(state, state.route.table.For(topic));
    if (cursor.members.contains(&table) || table.destination().table().exists()) return true;
  }
  if (!cursor.is_flattened) return false;
  throw Error("this tombstone does not say which table its row is in",
              "Have Debezium keep its delete events, with delete.tombstone.handling.mode=rewrite.", ErrorKind::kUnsafe);
}

void Router::DispatchForRoute(RouteState& state, const Slice& slice, Dispatched& dispatched,
                              std::vector<bool>& is_matched) {
  const Block& block = *slice.block;
  const RecordRoute& route = state.route;
  StreamCursor& cursor = state.cursors.at(block.stream);
  const bool has_labels = route.decode.with_keys && !block.has_messages() && !block.rows && !block.csv;
  const bool reads_labels = has_labels && (!route.topics.empty() || !route.headers.empty() || !route.table.is_fixed());
  // Rows that have no topic and no headers, as in a backfill, are not asked for them.
  const bool is_matching = block.has_messages() || reads_labels;
  if (block.has_messages() && !route.TakesTopic(block.topic)) return;

  Unframer unframer(*route.decode.schemas, /*may_fetch=*/true);
  std::map<std::tuple<std::string, std::string, std::string, bool>, std::pair<size_t, int64_t>>
      known;  // The index of a share, and its first wanted offset.
  const auto share_for = [&](const std::string& topic, const SourceTable& source) {
    const auto [entry, is_new] = known.try_emplace({topic, source.schema, source.table, source.is_malformed});
    if (!is_new) return entry->second;
    TableDecoder& table = TableFor(state, topic, source);
    const bool has_joined = Join(state, block.stream, table);
    const Json& own = table.destination().StoredPosition(route.PositionKey(block.stream));
    if (has_joined && OffsetOf(own) > 0 && block.ReachOf(own) == 0) {
      throw Error(fmt::format("another pipeline has read this file into {}", table.destination().name().ToString()),
                  "Give each pipeline tables of its own.", ErrorKind::kUnsafe);
    }
    auto share = std::ranges::find(dispatched.shares, &table, &Share::table);
    if (share == dispatched.shares.end()) share = dispatched.shares.insert(share, {&table});
    return entry->second = {share - dispatched.shares.begin(), FirstWantedOffset(state, table, block)};
  };

  const bool varies = reads_labels || route.table.varies_by_record();
  std::optional<std::pair<size_t, int64_t>> target;
  DumpLabels labels;
  std::vector<Header> headers;
  const size_t end = dispatched.failure ? dispatched.failure->record : slice.end;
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
            route.table.varies_by_record() ? SourceTableOf(block, record, has_labels, unframer) : SourceTable();
        cursor.is_flattened |= source.is_flattened;
        if (source.is_status && route.decode.format != InputFormat::kJson) continue;
        if (source.is_tombstone && !HasTableForTombstone(state, cursor, topic)) continue;
        target = share_for(topic, source);
      }
    } catch (const Error& error) {
      dispatched.failure = {number, error.At(block.PlaceOf(number))};
      return;
    }
    is_matched[number - slice.begin] = true;
    if ((record.offset >= target->second) == (selection_ == Selection::kNew))
      dispatched.shares[target->first].records.push_back(number);
  }
}

void Router::RequireRulesMatch(bool has_ended) {
  for (RouteState& state : routes_) {
    const PrivacyRules& rules = state.route.transforms.privacy;
    if (!rules.UnmatchedRule({})) continue;
    std::vector<std::string> columns;
    for (const TableDecoder* table : state.tables | std::views::values)
      columns.append_range(table->destination().row().ChildNames());
    std::optional<Error> error = rules.UnmatchedRule(columns);
    if (columns.empty() || !error) continue;
    if (has_ended || state.route.table.is_fixed())
      throw error->With(Remedy::Advice("If only later records have it, declare it with --schema."));
    if (!std::exchange(state.has_told_of_rule, true) && state.route.decode.notify)
      state.route.decode.notify(fmt::format("{} so far. {}", error->what(), error->hint()));
  }
}

void Router::AdvancePast(const Slice& slice) {
  const Block& block = *slice.block;
  for (const std::string& stream : block.forgotten_streams) Forget(stream);
  if (!block.forgotten_streams.empty()) return;
  const Json position = block.PositionAfter(slice.end);
  advanced_streams_.insert(block.stream);
  for (RouteState& state : routes_) {
    const auto found = state.cursors.find(block.stream);
    if (found == state.cursors.end()) continue;
    StreamCursor& cursor = found->second;
    for (TableDecoder* table : cursor.members) {
      if (OffsetOf(position) >= FirstWantedOffset(state, *table, block)) table->AdvanceTo(block, position);
    }
    const int64_t reach = block.ReachOf(cursor.start);
    if (OffsetOf(position) < reach) continue;
    cursor.reached = position;
    const bool starts_anew = block.is_first && slice.begin == 0;
    if (!cursor.committed.is_null() && !starts_anew) continue;
    const auto first = std::ranges::lower_bound(block.records, reach, {}, &Record::offset);
    cursor.committed = block.PositionAfter(std::min<size_t>(first - block.records.begin(), slice.end));
  }
}

}  // namespace meltrun::ingest
