#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace meltrun::table {

// The latest versions of one key in a history, in the order of time. They never overlap, and only the last can be open.
// Times are in microseconds, and rows are numbers that the caller gives a meaning.
class Timeline {
 public:
  static constexpr int64_t kOpen = INT64_MAX;
  static constexpr int64_t kUnknownStart = INT64_MIN;  // Of a row from before the table kept a history.

  // The time for which one row was its key's current one.
  struct Period {
    int32_t row;
    int64_t from;
    int64_t to = kOpen;
    bool is_stored = false;  // Whether the table has it just like this.
  };
  using RowTest = std::function<bool(int32_t row)>;

  void AddStored(int32_t row, int64_t from, int64_t to);

  // Start and End apply a key's latest change. If its time is not after the last start or end, it is moved there.
  // A period that so lasts no time gets a microsecond, unless `drops_instants` is set.
  void Start(int32_t row, int64_t time, bool drops_instants);
  void End(int64_t time, bool drops_instants);

  // These apply a change that arrives after later ones. They do nothing unless the row of that time `is_older`. A row
  // that starts in a gap lasts until the next period, or until `deleted_at` if that comes first.
  void StartLate(int32_t row, int64_t time, int64_t deleted_at, const RowTest& is_older);
  void EndLate(int64_t time, const RowTest& is_older);

  // Whether a change of that time has been applied already, and later ones after it.
  bool HasPastStart(int64_t time, const RowTest& is_same) const;
  bool HasPastEnd(int64_t time) const;

  bool is_open() const { return !periods_.empty() && periods_.back().to == kOpen; }
  const auto& periods() const { return periods_; }
  // The ends of the stored periods that have been changed or removed.
  const auto& replaced_ends() const { return replaced_ends_; }

 private:
  int64_t last_time() const;
  Period& Changed(Period& period);

  absl::InlinedVector<Period, 2> periods_;
  absl::InlinedVector<int64_t, 1> replaced_ends_;
};

}  // namespace meltrun::table
