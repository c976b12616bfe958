#include "pipeline/destination_set.h"

#include <ranges>

#include "table/commit/commit.h"

namespace meltrun::ingest {

DestinationSet::DestinationSet(const table::Environment& environment, std::string pipeline, std::vector<Route> routes,
                               Destination::StoreState store_state)
    : environment_(environment), pipeline_(std::move(pipeline)), store_state_(std::move(store_state)) {
  LoadedTables tables;
  for (Route& route : routes) {
    if (route.table.is_fixed()) tables.emplace_back(routes_.size(), Load(route.table.For("")));
    routes_.emplace_back(std::move(route));
  }
  for (auto& found : Discover()) tables.push_back(std::move(found));
  for (auto& [route, table] : tables) Add(route, std::move(table));
  for (RouteTables& one : routes_) {
    TransformOptions& transforms = one.route.transforms;
    if (state_ && state_->sample_rate && transforms.is_sampled) transforms.sample_rate = *state_->sample_rate;
  }
}

// A table that was created after a command does not hold that command, so the states of all tables are merged.
void DestinationSet::MergeState(const table::Table& table) {
  std::optional<PipelineState> state = PipelineState::In(table, pipeline_);
  if (!state) return;
  if (!state_) state_ = state;
  if (state->revision > state_->revision) std::swap(state, state_);
  state_->is_paused |= state->is_paused;
  if (!state_->sample_rate) state_->sample_rate = state->sample_rate;
}

std::unique_ptr<table::Table> DestinationSet::Load(const catalog::TableName& name) const {
  return std::make_unique<table::Table>(environment_, name, environment_.catalog.Load(name, std::nullopt));
}

Destination& DestinationSet::Add(size_t route, std::unique_ptr<table::Table> table) {
  RouteTables& tables = routes_.at(route);
  const std::optional<PipelineState> state = PipelineState::In(*table, pipeline_);
  MergeState(*table);
  Destination& added = *destinations_.emplace_back(
      std::make_unique<Destination>(common_, route, tables.route, std::move(table), store_state_));
  if (state) added.MarkAnnounced();
  if (state && tables.watched == nullptr)
    std::tie(tables.watched, tables.revision) = std::pair(&added, state->revision);
  tables.by_name[added.name()] = &added;
  return added;
}

Destination& DestinationSet::Open(size_t route, const catalog::TableName& name) {
  const auto& open = routes_.at(route).by_name;
  if (const auto found = open.find(name); found != open.end()) return *found->second;
  // The table may be readable by now, but the source was resumed without its positions.
  if (const auto failure = unreadable_.find(name); failure != unreadable_.end()) throw Error(failure->second);
  return Add(route, Load(name));
}

Destination& DestinationSet::OpenSideTable(const Destination& main, const catalog::TableName& name) {
  const table::TableWriter::Options& write = main.route().write;
  side_routes_.push_back({.write = {.new_table = {write.new_table.format_version}, .summary = write.summary}});
  return side_tables_.emplace_back(common_, main.route_index(), side_routes_.back(), Load(name), nullptr);
}

// Another pipeline's table may match the route's name too, and must be left alone. For such a table, this is null.
std::unique_ptr<table::Table> DestinationSet::LoadIfOwn(const catalog::TableName& name, const Route& route) const {
  std::unique_ptr<table::Table> table = Load(name);
  const auto is_voucher_of_route = [&](const std::string& key) { return key.ends_with(route.VoucherKey("")); };
  if (PipelineState::In(*table, pipeline_) ||
      std::ranges::any_of(StoredPositions(*table) | std::views::keys, is_voucher_of_route))
    return table;
  return nullptr;
}

// Finds the pipeline's tables that a route names with placeholders, and that are not open yet.
DestinationSet::LoadedTables DestinationSet::Discover() {
  if (std::ranges::all_of(routes_, [](const RouteTables& one) { return one.route.table.is_fixed(); })) return {};
  LoadedTables found;
  std::vector<catalog::TableName> names;
  for (const catalog::TableName& name : environment_.catalog.AllTables()) {
    for (const auto& [index, one] : std::views::enumerate(routes_)) {
      const TableTemplate& wanted = one.route.table;
      if (wanted.is_fixed() || one.by_name.contains(name) || unreadable_.contains(name) || !wanted.Matches(name))
        continue;
      found.emplace_back(index, nullptr);
      names.push_back(name);
    }
  }
  std::mutex mutex;
  ForEachWaiting(found.size(), [&](size_t i) {
    try {
      found[i].second = LoadIfOwn(names[i], routes_[found[i].first].route);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kOutage || error.kind() == ErrorKind::kInternal) throw;
      const std::scoped_lock lock(mutex);
      unreadable_.emplace(names[i], error.At(names[i].ToString()).As(ErrorKind::kUnsafe));
    }
  });
  std::erase_if(found, [](const auto& one) { return one.second == nullptr; });
  return found;
}

void DestinationSet::Refresh() {
  const auto refresh = [](Destination& destination) {
    destination.table().Refresh();
    destination.positions().Refresh(destination.table());
  };
  common_.pipelines.Refresh();
  for (const auto& destination : destinations_) destination->table();  // Waits for its commit.
  ForEachWaiting(destinations_.size(), [&](size_t i) { refresh(*destinations_[i]); });
  std::ranges::for_each(side_tables_, refresh);
  for (auto& [route, table] : Discover()) Add(route, std::move(table));
}

Destination* DestinationSet::Find(const catalog::TableName& name) const {
  for (const RouteTables& tables : routes_) {
    if (const auto found = tables.by_name.find(name); found != tables.by_name.end()) return found->second;
  }
  return nullptr;
}

bool DestinationSet::StoreAsQuiet(const std::vector<Destination*>& quiet) {
  if (!can_store_as_quiet_) return false;
  // A range would be true even of a table that has been moved, but the pipeline must learn of that, as from a commit.
  std::vector<PipelinesTable::QuietUpdate> updates(quiet.size());
  ForEachWaiting(quiet.size(), [&](size_t i) {
    table::Table& table = quiet[i]->table();
    table.Refresh();
    RequireUnmoved(table, quiet[i]->positions().Advances());
    updates[i] = quiet[i]->positions().QuietUpdateFor(table);
  });
  try {
    common_.pipelines.StoreQuietRanges(pipeline_, updates);
  } catch (const Error& error) {
    if (!IsPermanent(error)) throw;
    can_store_as_quiet_ = false;
    return false;
  }
  for (Destination* destination : quiet) destination->positions().NoteStoredAsQuiet();
  return true;
}

void DestinationSet::Unwatch(const Destination& destination) {
  RouteTables& tables = routes_.at(destination.route_index());
  if (tables.watched != &destination) return;
  tables.watched = nullptr;
  for (Destination* other : tables.by_name | std::views::values) {
    if (const std::optional<PipelineState> state = PipelineState::In(other->table(), pipeline_);
        state && tables.watched == nullptr)
      std::tie(tables.watched, tables.revision) = std::pair(other, std::min(state->revision, tables.revision));
  }
}

bool DestinationSet::HasNewCommands() {
  const auto state_in = [&](Destination* destination) { return PipelineState::In(destination->table(), pipeline_); };
  for (RouteTables& tables : routes_) {
    for (Destination* destination : tables.by_name | std::views::values) {
      if (tables.watched == nullptr && state_in(destination)) tables.watched = destination;
    }
    if (tables.watched == nullptr) continue;
    tables.watched->table().Refresh();
    const std::optional<PipelineState> state = state_in(tables.watched);
    if (!state || state->revision != tables.revision) return true;
  }
  return false;
}

}  // namespace meltrun::ingest
