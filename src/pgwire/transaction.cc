#include "pgwire/transaction.h"

#include <absl/time/clock.h>
#include <fmt/format.h>

#include "base/text.h"
#include "pgwire/sql_error.h"

namespace meltrun::pgwire {

void TransactionState::Set(const std::string& name, const std::optional<std::string>& value, bool is_local) {
  const auto apply = [&](Settings& settings) {
    if (value) return settings.Set(name, *value);
    settings.Restore(name, initial_);
  };
  if (is_open() || !is_local) apply(now_.effective);
  if (!is_local) apply(now_.lasting);
}

void TransactionState::Begin() {
  savepoints_ = {{"", now_}};
  ++count_;
  start_us_ = absl::ToUnixMicros(absl::Now());
}

void TransactionState::End(bool commits) {
  if (is_open()) now_ = commits ? Values{now_.lasting, now_.lasting} : savepoints_[0].values;
  savepoints_.clear();
  has_failed_ = false;
}

void TransactionState::RequireOpen() const {
  if (!is_open()) throw SqlError(state::kNoActiveTransaction, "savepoints can only be used in transaction blocks");
}

void TransactionState::AddSavepoint(const std::string& name) {
  // Some drivers set one before each statement and release none, so the oldest make room.
  constexpr size_t kSavepointsMax = 32;
  constexpr size_t kNameLengthMax = 63;
  RequireOpen();
  if (name.size() > kNameLengthMax) throw SqlError(state::kProgramLimitExceeded, "the savepoint's name is too long");
  if (savepoints_.size() > kSavepointsMax) savepoints_.erase(savepoints_.begin() + kSavepointsMax / 2);
  savepoints_.emplace_back(name, now_);
}

std::vector<TransactionState::Savepoint>::iterator TransactionState::FindSavepoint(const std::string& name) {
  RequireOpen();
  const auto found = std::ranges::find_last(savepoints_, name, &Savepoint::name).begin();
  if (found != savepoints_.end()) return found;
  throw SqlError(state::kInvalidSavepoint, fmt::format("savepoint \"{}\" does not exist", Excerpt(name)));
}

void TransactionState::Release(const std::string& name) { savepoints_.erase(FindSavepoint(name), savepoints_.end()); }

void TransactionState::RollBackTo(const std::string& name) {
  savepoints_.erase(FindSavepoint(name) + 1, savepoints_.end());
  now_ = savepoints_.back().values;
  has_failed_ = false;
}

}  // namespace meltrun::pgwire
