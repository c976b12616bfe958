#include "pipeline/position_tracker.h"

#include <ranges>

namespace meltrun::ingest {
namespace {

// A stream's keys are its name, alone or before a newline.
auto KeysOfStream(auto& positions, const std::string& stream) {
  return std::ranges::subrange(positions.lower_bound(stream),
                               positions.lower_bound(stream + static_cast<char>('\n' + 1)));
}

// Gives `to` the entries for `stream` that `from` has, in place of its own.
template <class Map>
void ReplaceStream(Map& to, const Map& from, const std::string& stream) {
  const auto own = KeysOfStream(to, stream);
  to.erase(own.begin(), own.end());
  to.insert_range(KeysOfStream(from, stream));
}

}  // namespace

void PositionTracker::Refresh(table::Table& table) {
  if (starts_over_) return;
  try {
    table::Positions stored = StoredPositions(table);
    latest_ = {.positions = pipelines_.Extended(table, stored), .ranges = pipelines_.QuietRangesOf(table)};
    std::erase_if(stored, [&](const auto& one) { return !latest_.ranges.contains(one.first); });
    latest_.in_table = std::move(stored);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound || !table.Refresh()) throw;
    Refresh(table);
  }
}

void PositionTracker::StartStream(const std::string& stream) {
  ReplaceStream(pending_, {}, stream);
  ReplaceStream(own_.positions, latest_.positions, stream);
  ReplaceStream(own_.in_table, latest_.in_table, stream);
  ReplaceStream(own_.ranges, latest_.ranges, stream);
}

bool PositionTracker::Has(const std::string& stream) const { return !KeysOfStream(latest_.positions, stream).empty(); }

const Json& PositionTracker::Stored(const std::string& key) const {
  static const Json kNoPosition;
  const auto position = own_.positions.find(key);
  return position == own_.positions.end() ? kNoPosition : position->second;
}

const Json& PositionTracker::InTable(const std::string& key) const {
  const auto position = own_.in_table.find(key);
  return position == own_.in_table.end() ? Stored(key) : position->second;
}

void PositionTracker::Advance(const std::string& key, const Json& position) {
  if (position == Stored(key)) {
    pending_.erase(key);
  } else {
    pending_[key] = position;
  }
}

std::vector<table::Advance> PositionTracker::Advances(table::Positions more) const {
  more.insert_range(pending_);
  std::vector<table::Advance> advances;
  for (auto& [key, position] : more) advances.push_back({key, InTable(key), std::move(position)});
  return advances;
}

std::vector<table::Advance> PositionTracker::Unmoved() const {
  std::vector<table::Advance> advances;
  for (const std::string& key : own_.positions | std::views::keys)
    advances.push_back({key, InTable(key), InTable(key)});
  return advances;
}

void PositionTracker::NoteCommitted() {
  starts_over_ = false;
  for (const auto& [key, position] : std::exchange(pending_, {})) {
    for (Known* known : {&own_, &latest_}) {
      known->positions[key] = position;
      if (position.is_null()) known->positions.erase(key);
      known->in_table.erase(key);
    }
  }
}

bool PositionTracker::CanStoreAsQuiet() const {
  return !starts_over_ && !pending_.empty() && std::ranges::none_of(pending_, [&](const auto& one) {
    return one.second.is_null() || Stored(one.first).is_null();
  });
}

PipelinesTable::QuietUpdate PositionTracker::QuietUpdateFor(const table::Table& table) const {
  PipelinesTable::QuietUpdate update{.table = &table, .before = own_.ranges};
  for (const auto& [key, position] : pending_) update.ranges[key] = {InTable(key), position};
  return update;
}

void PositionTracker::NoteStoredAsQuiet() {
  for (const auto& [key, position] : std::exchange(pending_, {})) {
    const QuietRange range{InTable(key), position};
    for (Known* known : {&own_, &latest_}) {
      known->positions[key] = position;
      known->in_table[key] = range.from;
      known->ranges[key] = range;
    }
  }
}

}  // namespace meltrun::ingest
