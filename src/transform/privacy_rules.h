#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"

namespace meltrun::ingest {

// A route's --drop and --mask. They go by the names of top-level columns, in any of the route's tables. All copies
// share the record of which rules have matched a column, and any thread may use them.
class PrivacyRules {
 public:
  enum class Action { kKeep, kDrop, kHash, kNull, kRedact };
  struct Rule {
    std::string pattern;  // As in a shell, but for letter case.
    Action action;

    // Reads the value of a --mask. Throws a usage error.
    static Rule OfMask(const std::string& text);
    // As on a command line, like "--mask email=hash".
    std::string ToString() const;
  };

  PrivacyRules() = default;
  // Throws a usage error if a rule hashes, and `hash_key` is empty.
  PrivacyRules(std::vector<Rule> rules, std::string hash_key);

  bool empty() const { return rules_.empty(); }
  const std::string& hash_key() const { return hash_key_; }
  // Tells one such key from another, and does not give it away.
  std::string key_fingerprint() const;
  // A drop wins over a mask, and an earlier mask over a later one.
  Action ActionFor(std::string_view column) const;
  bool Drops(std::string_view column) const { return ActionFor(column) == Action::kDrop; }

  // The rules that have matched a column so far, as Rule::ToString gives them.
  std::vector<std::string> Matched() const;
  // Says that those rules have matched in an earlier run.
  void NoteMatched(const std::vector<std::string>& matched) const;
  // An error that names a rule which has not, if there is one. `columns` are some names to suggest.
  std::optional<Error> UnmatchedRule(const std::vector<std::string>& columns) const;

  // `error` as it may be shown or logged. If there are rules, it has no value of a row.
  Error Showable(const Error& error) const;

 private:
  std::vector<Rule> rules_;
  std::string hash_key_;
  std::shared_ptr<std::vector<std::atomic<bool>>> has_matched_;
};

// The word for a mask, like "hash".
std::string_view ToString(PrivacyRules::Action action);

}  // namespace meltrun::ingest
