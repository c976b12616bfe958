// The part of Router that decides which tables commit in which order, and with which vouchers.
#include <algorithm>
#include <ranges>

#include "connectors/records/router.h"

namespace meltrun::ingest {
namespace {

// The streams that a table has had records of, and in which it has not stored its place yet. It is a newcomer there.
std::set<std::string> NewStreamsOf(Destination& table) {
  const PositionTracker& positions = table.positions();
  std::set<std::string> streams;
  for (const std::string& key : positions.pending() | std::views::keys) {
    if (IsVoucherKey(key) || !table.can_commit()) continue;
    const std::string stream = StreamOfKey(key);
    const bool lacks_voucher =
        table.route().table.varies_by_record() && positions.Stored(table.route().VoucherKey(stream)).is_null();
    if (lacks_voucher || positions.Stored(key).is_null()) streams.insert(stream);
  }
  return streams;
}

std::set<std::string> PendingStreamsOf(Destination& table) {
  return {std::from_range, table.positions().pending() | std::views::keys | std::views::transform(StreamOfKey)};
}

}  // namespace

// The vouchers that a table is to store for `stream`, with null for those that are not needed. `committed` has the
// table itself, and those that commit before it. Unless the cut `is_complete` with these, some newcomer has yet to
// commit.
table::Positions Router::VouchersFor(const std::string& stream, bool is_complete,
                                     const std::set<Destination*>& committed) const {
  table::Positions vouchers;
  for (const RouteState& state : routes_) {
    const auto found = state.cursors.find(stream);
    if (found == state.cursors.end()) continue;
    const StreamCursor& cursor = found->second;
    const std::string key = state.route.PositionKey(stream);
    const auto has_position = [&](TableDecoder* member) {
      const PositionTracker& positions = member->destination().positions();
      return !positions.Stored(key).is_null() ||
             (committed.contains(&member->destination()) && positions.pending().contains(key));
    };
    const Json& vouched = cursor.reached.is_null() ? cursor.start : is_complete ? cursor.reached : cursor.committed;
    if (!cursor.varies_by_record && std::ranges::all_of(cursor.members, has_position)) {
      vouchers[state.route.VoucherKey(stream)] = nullptr;
    } else if (!vouched.is_null()) {
      vouchers[state.route.VoucherKey(stream)] = vouched;
    }
  }
  return vouchers;
}

// A voucher says that no table lacks a position where it needs one, so newcomers commit before the other tables.
Cut Router::CutFor(const std::vector<Destination*>& due) {
  const std::set<Destination*> is_due(std::from_range, due);
  Cut::Round rejects;
  Cut::Round newcomers;
  Cut::Round others;
  std::map<std::string, std::vector<Destination*>> newcomers_in;
  for (const auto& decoder : tables_) {
    Destination& table = decoder->destination();
    const bool has_rejects = decoder->rejects() != nullptr && decoder->rejects()->destination().has_changes();
    if (has_rejects) rejects.push_back({&decoder->rejects()->destination()});
    const std::set<std::string> streams = NewStreamsOf(table);
    for (const std::string& stream : streams) newcomers_in[stream].push_back(&table);
    if (!streams.empty()) newcomers.push_back({&table});
    if (streams.empty() && (has_rejects || is_due.contains(&table))) others.push_back({&table});
  }
  for (auto& [table, vouchers] : newcomers) {
    for (const std::string& stream : PendingStreamsOf(*table)) {
      const std::vector<Destination*>& all = newcomers_in[stream];
      vouchers.merge(VouchersFor(stream, /*is_complete=*/all.empty() || all == std::vector{table}, {table}));
    }
  }
  const std::set<Destination*> first(std::from_range, newcomers | std::views::transform(&Cut::Table::destination));
  for (auto& [table, vouchers] : others) {
    for (const std::string& stream : PendingStreamsOf(*table)) {
      vouchers.merge(VouchersFor(stream, /*is_complete=*/true, first));
      newcomers_in.erase(stream);
    }
  }
  // Where only newcomers have vouched, and so for an earlier position, one of them commits a second time.
  for (const auto& [stream, tables] : newcomers_in) {
    table::Positions vouchers = tables.size() < 2 ? table::Positions() : VouchersFor(stream, true, first);
    if (std::ranges::all_of(vouchers | std::views::values, &Json::is_null)) continue;
    auto again = std::ranges::find(others, tables[0], &Cut::Table::destination);
    if (again == others.end()) again = others.insert(again, {tables[0]});
    again->positions.merge(vouchers);
  }
  return {std::move(rejects), {std::move(newcomers), std::move(others)}};
}

table::Positions Router::NoteCommitted() {
  table::Positions least;
  for (const std::string& stream : std::exchange(advanced_streams_, {})) {
    for (RouteState& state : routes_) {
      const auto found = state.cursors.find(stream);
      if (found == state.cursors.end() || found->second.reached.is_null()) continue;
      StreamCursor& cursor = found->second;
      Json& lowest = least.try_emplace(stream, cursor.committed = cursor.reached).first->second;
      for (TableDecoder* table : cursor.members) {
        const Json& own = table->destination().positions().Stored(state.route.PositionKey(stream));
        if (own.is_null() || OffsetOf(own) >= OffsetOf(cursor.reached)) continue;
        advanced_streams_.insert(stream);  // It has yet to catch up.
        if (OffsetOf(own) < OffsetOf(lowest)) lowest = own;
      }
    }
  }
  return least;
}

}  // namespace meltrun::ingest
