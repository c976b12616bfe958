#include "pipeline/position_tracker.h"

#include <ranges>

namespace meltrun::ingest {
namespace {

// A stream's keys are its name, alone or before a newline.
auto KeysOfStream(auto& positions, const std::string& stream) {
  return std::ranges::subrange(positions.lower_bound(stream),
                               positions.lower_bound(stream + static_cast<char>('\n' + 1)));
}

}  // namespace

void PositionTracker::Refresh(table::Table& table) {
  if (starts_over_) return;
  try {
    latest_ = StoredPositions(table);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound || !table.Refresh()) throw;
    Refresh(table);
  }
}

void PositionTracker::StartStream(const std::string& stream) {
  for (table::Positions* positions : {&stored_, &pending_}) {
    const auto own = KeysOfStream(*positions, stream);
    positions->erase(own.begin(), own.end());
  }
  stored_.insert_range(KeysOfStream(latest_, stream));
}

bool PositionTracker::Has(const std::string& stream) const { return !KeysOfStream(latest_, stream).empty(); }

const Json& PositionTracker::Stored(const std::string& key) const {
  static const Json kNoPosition;
  const auto position = stored_.find(key);
  return position == stored_.end() ? kNoPosition : position->second;
}

void PositionTracker::Advance(const std::string& key, const Json& position) {
  if (position == Stored(key)) {
    pending_.erase(key);
  } else {
    pending_[key] = position;
  }
}

std::vector<table::Advance> PositionTracker::Advances() const {
  std::vector<table::Advance> advances;
  for (const auto& [key, position] : pending_) advances.push_back({key, Stored(key), position});
  return advances;
}

void PositionTracker::NoteCommitted() {
  starts_over_ = false;
  for (const auto& [key, position] : std::exchange(pending_, {})) {
    for (table::Positions* positions : {&stored_, &latest_}) {
      (*positions)[key] = position;
      if (position.is_null()) positions->erase(key);
    }
  }
}

}  // namespace meltrun::ingest
