#include "table/write/timeline.h"

#include <algorithm>

namespace meltrun::table {
namespace {

// Change events have times in milliseconds. Those of the same one are stored within it, a microsecond apart.
constexpr int64_t kTickUs = 1000;

}  // namespace

void Timeline::AddStored(int32_t row, int64_t from, int64_t to) {
  periods_.insert(std::ranges::upper_bound(periods_, to, {}, &Period::to), {row, from, to, /*is_stored=*/true});
}

int64_t Timeline::last_time() const {
  if (periods_.empty()) return kUnknownStart;
  return is_open() ? periods_.back().from : periods_.back().to;
}

Timeline::Period& Timeline::Changed(Period& period) {
  if (std::exchange(period.is_stored, false)) replaced_ends_.push_back(period.to);
  return period;
}

void Timeline::Start(int32_t row, int64_t time, bool drops_instants) {
  time = std::max(time, last_time());
  End(time, drops_instants);
  periods_.push_back({row, std::max(time, last_time())});
}

void Timeline::End(int64_t time, bool drops_instants) {
  if (!is_open()) return;
  Period& current = Changed(periods_.back());
  if (time <= current.from && drops_instants) return periods_.pop_back();
  current.to = std::max(time, current.from + 1);
}

void Timeline::StartLate(int32_t row, int64_t time, int64_t deleted_at, const RowTest& is_older) {
  auto* const next = std::ranges::upper_bound(periods_, time, {}, &Period::to);
  if (next != periods_.end() && next->from <= time) {
    if (next->from == time || !is_older(next->row)) return;
    const int64_t end = std::exchange(Changed(*next).to, time);
    periods_.insert(next + 1, {row, time, end});
    return;
  }
  const int64_t end = std::min(next == periods_.end() ? kOpen : next->from, deleted_at > time ? deleted_at : kOpen);
  if (end != kOpen) periods_.insert(next, {row, time, end});
}

void Timeline::EndLate(int64_t time, const RowTest& is_older) {
  auto* const period = std::ranges::upper_bound(periods_, time, {}, &Period::to);
  if (period != periods_.end() && period->from < time && is_older(period->row)) Changed(*period).to = time;
}

bool Timeline::HasPastStart(int64_t time, const RowTest& is_same) const {
  if (time + kTickUs > last_time()) return false;
  const auto* period = std::ranges::upper_bound(periods_, time, {}, &Period::to);
  for (; period != periods_.end() && period->from < time + kTickUs; ++period) {
    if (is_same(period->row)) return true;
  }
  return false;
}

bool Timeline::HasPastEnd(int64_t time) const {
  const auto* const period = std::ranges::lower_bound(periods_, time, {}, &Period::to);
  return time + kTickUs <= last_time() && period != periods_.end() && period->to < time + kTickUs;
}

}  // namespace meltrun::table
