#pragma once

#include <fmt/format.h>

#include <atomic>
#include <memory>

#include "base/units.h"
#include "pgwire/sql_error.h"

namespace meltrun::pgwire {

// A bound on the memory that clients make the server hold: their messages, prepared statements and unread rows.
class Allowance {
 public:
  // Gives its bytes back when its last copy is destroyed, which must be before the allowance is.
  using Reservation = std::shared_ptr<void>;

  // What is reserved here is also reserved in `parent`, if there is one, but for a small share. That lets a session go
  // on with usual queries, whatever the others hold.
  explicit Allowance(int64_t bytes_max, Allowance* parent = nullptr) : bytes_max_(bytes_max), parent_(parent) {}

  // Throws an SqlError if the bytes would exceed the bound.
  Reservation Reserve(size_t size) {
    const auto bytes = static_cast<int64_t>(size);
    const Reservation above = parent_ != nullptr && bytes_ + bytes > kOwnShareBytes ? parent_->Reserve(size) : nullptr;
    if (bytes > kOwnShareBytes) had_large_reservation_ = true;
    const bool fits = (bytes_ += bytes) <= bytes_max_;
    Reservation reservation(nullptr, [this, bytes, above](void*) { bytes_ -= bytes; });
    if (fits) return reservation;
    throw SqlError(state::kOutOfMemory,
                   fmt::format("{} may hold {} of statements and unread rows", parent_ ? "a session" : "all sessions",
                               FormatBytes(bytes_max_)),
                   "Close the prepared statements and cursors that are no longer needed.");
  }

  // Whether there has been a large reservation since the last call.
  bool TakeHadLargeReservation() { return had_large_reservation_.exchange(false); }

 private:
  static constexpr int64_t kOwnShareBytes = kMiB;

  const int64_t bytes_max_;
  Allowance* const parent_;
  std::atomic<int64_t> bytes_ = 0;
  std::atomic<bool> had_large_reservation_ = false;
};

}  // namespace meltrun::pgwire
