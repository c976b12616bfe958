#pragma once

#include <optional>
#include <vector>

#include "pgwire/settings.h"

namespace meltrun::pgwire {

// A session's transaction block, and its settings, which are the only thing that a rollback has to undo.
class TransactionState {
 public:
  // `settings` are those of the client's startup message, which RESET goes back to.
  explicit TransactionState(Settings settings) : initial_(std::move(settings)), now_{initial_, initial_} {}

  const Settings& settings() const { return now_.effective; }
  // No value stands for the initial one. A local value ends with the transaction. Throws as Settings::Set does.
  void Set(const std::string& name, const std::optional<std::string>& value, bool is_local);
  void ResetAll() { now_ = {initial_, initial_}; }

  bool is_open() const { return !savepoints_.empty(); }
  bool has_failed() const { return has_failed_; }
  // Differs for each of the session's transactions, and is 0 outside one.
  int64_t number() const { return is_open() ? count_ : 0; }
  int64_t start_us() const { return start_us_; }

  void Begin();
  // Notes that a statement has failed.
  void Fail() { has_failed_ = is_open(); }
  void End(bool commits);
  // These three throw an SqlError outside a transaction, and the last two if there is no such savepoint.
  void AddSavepoint(const std::string& name);
  void Release(const std::string& name);
  void RollBackTo(const std::string& name);

 private:
  struct Values {
    Settings effective;
    Settings lasting;  // Without the local values.
  };
  struct Savepoint {
    std::string name;
    Values values;
  };

  void RequireOpen() const;
  std::vector<Savepoint>::iterator FindSavepoint(const std::string& name);

  const Settings initial_;
  Values now_;
  std::vector<Savepoint> savepoints_;  // The first has no name, and stands for BEGIN.
  bool has_failed_ = false;
  int64_t count_ = 0;
  int64_t start_us_ = 0;
};

}  // namespace meltrun::pgwire
